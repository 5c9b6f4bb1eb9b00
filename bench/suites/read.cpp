// The `read` suite: one request at a time, walking through the target.

#include "suites/read.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <sluice/core.hpp>

#include "drive/uring_queue.hpp"
#include "memory/runtime.hpp"
#include "suites/case_trial.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

class ReadTrial : public WalkingTrial {
 public:
  ReadTrial(const ReadCase& read_case, Reader reader)
      : WalkingTrial(read_case.point, Mode::read), read_(read_case), reader_(std::move(reader)) {
    if (read_.registration_mode == RegistrationMode::held)
      registration_ = registration_of(*memory_, {0, case_.target->size()});
    warm_up();
  }

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override {
    const bool once = read_.first_call || read_.residency == Residency::fresh;
    return once ? 1 : WalkingTrial::most_requests_per_pass();
  }

  void prepare(std::uint64_t requests) override {
    next_window(requests);
    if (read_.residency == Residency::fresh) {
      // Fresh memory is not poisoned, since that would touch it. It reads as zeros until data
      // arrives.
      memory_.reset();
      memory_ = std::make_shared<Buffer>(case_.space, window_.size);
    } else {
      poison();
    }
    cache_.begin_pass(window_);
    if (read_.first_call) release_idle_resources();
  }

  Receipt run(std::uint64_t requests) override {
    const Storage& storage =
        read_.first_call ? reopened_.emplace(case_.target->open(Mode::read)) : storage_;
    Receipt receipt;
    for (std::uint64_t i = 0; i < requests; ++i) {
      receipt += reader_(place_of(i), storage, offset_of(i), case_.options);
      if (read_.residency) migrate(place_of(i), true);
    }
    return receipt;
  }

  void check(const Pass& pass) override {
    reopened_.reset();
    cache_.end_pass();
    inspector_.expect(window_memory(), stored_content(storage_, window_.offset), window_.offset);
    cache_.require_for_reads(pass);
  }

 private:
  /// Starts the threads, and touches the buffers, that the row's requests will use.
  void warm_up() {
    const bool warm = case_.cache == Cache::warm;
    const std::uint64_t size =
        warm || case_.options.path == Path::naive ? case_.size : std::min(case_.size, pass_bytes);
    cache_.set({0, size});
    reader_(memory_->span(0, size), storage_, 0, case_.options);
  }

  void poison() {
    std::byte first{};
    stored_content(storage_, window_.offset)({0, 1}, &first);
    if (read_.residency) migrate(window_memory(), true);
    inspector_.poison(window_memory(), first);
    if (read_.residency == Residency::host) migrate(window_memory(), false);
  }

  ReadCase read_;
  Reader reader_;
  std::optional<Registration> registration_;
  std::optional<Storage> reopened_;
};

bool maps_the_file(Path path) { return path == Path::mapped || path == Path::automatic; }

std::vector<RegistrationMode> registration_modes_for(const Sweep& sweep, const Case& point) {
  const Path path = point.options.path;
  const bool maps_nothing = path == Path::automatic && point.target->is_controller();
  if (path == Path::naive || path == Path::staged || maps_nothing) return {RegistrationMode::each};
  // By default, `held` is measured only where it matters most: for warm reads that map the file.
  if (sweep.registration_modes.empty() && (!maps_the_file(path) || point.cache == Cache::cold)) {
    return {RegistrationMode::each};
  }
  return chosen_or(sweep.registration_modes, all_registration_modes);
}

std::vector<std::optional<Residency>> residencies_for(const Sweep& sweep, const Case& point) {
  if (!point.is_managed()) return {std::nullopt};
  // Cold reads are bound by the drive, so the residency makes no visible difference.
  if (sweep.residencies.empty() && point.cache == Cache::cold) return {Residency::device};
  const auto chosen = chosen_or(sweep.residencies, all_residencies);
  return {chosen.begin(), chosen.end()};
}

void add_row(Plan& plan, const ReadCase& read_case) {
  const Path path = read_case.point.options.path;
  const bool held = read_case.registration_mode == RegistrationMode::held;
  RowName name =
      read_case.point.with_registration(read_case.point.name("read"), read_case.registration_mode);
  if (read_case.residency) name = name.with("residency", to_string(*read_case.residency));
  if (read_case.first_call) name = name.with("call", "first");

  if (held && maps_the_file(path) && read_case.point.cache == Cache::cold) {
    return plan.leave_out(name, "a held mapping keeps the file in the page cache");
  }
  if (held && !maps_the_file(path) && read_case.residency == Residency::fresh) {
    return plan.leave_out(name, "a buffer that has been registered is not fresh");
  }
  if (held && path == Path::cufile && detail::is_host_memory(read_case.point.space)) {
    return plan.leave_out(name, "only device memory is registered with cuFile");
  }
  const Options& options = read_case.point.options;
  if (held && path == Path::direct && !read_case.point.target->is_controller() &&
      (options.threads > 1 || options.depth > detail::registered_ring_depth)) {
    return plan.leave_out(name, fmt::format("a buffer is registered with one io_uring, of depth {}",
                                            detail::registered_ring_depth));
  }
  plan.add({name, read_case.point.group(Direction::read), [read_case] {
              return start_read_trial(read_case, [](Span to, const Storage& from,
                                                    std::uint64_t offset, const Options& settings) {
                // Nothing else runs on the device, so there is nothing to wait for.
                return read(Stream{}, to, from, offset, settings);
              });
            }});
}

}  // namespace

std::unique_ptr<Trial> start_read_trial(const ReadCase& read_case, Reader reader) {
  return std::make_unique<ReadTrial>(read_case, std::move(reader));
}

void plan_read(Plan& plan) {
  const Sweep& sweep = plan.sweep();
  plan.for_each_case(
      "read", {.caches = {all_caches.begin(), all_caches.end()}}, [&](const Case& point) {
        for (const auto residency : residencies_for(sweep, point)) {
          for (const RegistrationMode registration_mode : registration_modes_for(sweep, point)) {
            add_row(plan, {point, registration_mode, residency});
            const bool plain =
                point.options.path == Path::automatic && point.has_default_settings() &&
                registration_mode == RegistrationMode::each && point.cache == Cache::warm;
            if (plain) add_row(plan, {point, registration_mode, residency, true});
          }
        }
      });
}

}  // namespace sluice::bench
