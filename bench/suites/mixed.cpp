// The `mixed` suite: reads and writes together, one at a time from each thread.

#include <algorithm>

#include "base/topology.hpp"
#include "base/workers.hpp"
#include "suites/suites.hpp"
#include "suites/workload_trial.hpp"

namespace sluice::bench {
namespace {

struct Mix {
  std::uint64_t read_share;
  Distribution distribution;
  /// Offsets are multiples of this value.
  std::uint64_t alignment;
  Sync sync;
};

class MixedTrial final : public WorkloadTrial {
 public:
  MixedTrial(const Case& point, const Mix& mix)
      : WorkloadTrial(point, {point.options.path}, mix.read_share < 100, Pace::flat),
        mix_(mix),
        threads_(point.options.threads != 0 ? point.options.threads
                                            : detail::default_threads(detail::any_node)) {
    prepare(threads_);
    run(threads_);
  }

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override {
    // Keep the buffer small. A real program reuses its buffers, and so finds them in the CPU's
    // caches.
    constexpr std::uint64_t bytes_per_thread = 2 * detail::mib;
    return threads_ *
           std::max<std::uint64_t>(bytes_per_thread / std::max(case_.size, small_size), 1);
  }
  [[nodiscard]] std::uint64_t request_granule() const override { return threads_; }

  void prepare(std::uint64_t requests) override {
    workload_ = {.calls = {}, .ranges = {}, .extent = case_.target->size()};
    const std::uint64_t places = workload_.extent / case_.size;
    const Draw draw(mix_.distribution, places, seed_);
    std::uint64_t read_count = 0;
    for (std::uint64_t request = 0; request < requests; ++request) {
      const std::uint64_t chance = scramble(~(seed_ + request));
      const bool reads = chance % 100 < mix_.read_share;
      // Reads and writes are each dealt out round-robin, so that all threads finish at about the
      // same time.
      const auto thread = static_cast<std::uint32_t>(
          reads ? read_count++ % threads_ : threads_ - 1 - (request - read_count) % threads_);
      workload_.calls.push_back({.kind = reads ? Call::Kind::read : Call::Kind::write,
                                 .thread = thread,
                                 .ranges = {request, 1}});
      workload_.ranges.push_back({offset_in(draw(request), chance / 100), case_.size});
      if (!reads && mix_.sync == Sync::data)
        workload_.calls.push_back({.kind = Call::Kind::sync, .thread = thread});
    }
    // The seed advances by one per request, so that `sequential` continues where this pass ends.
    seed_ += requests;
    begin_pass(workload_, workload_.calls);
  }

 private:
  [[nodiscard]] std::uint64_t offset_in(std::uint64_t place, std::uint64_t chance) const {
    // Sequential requests all get the same shift, so that they stay back to back.
    const bool is_sequential = mix_.distribution.kind == Distribution::Kind::sequential;
    const std::uint64_t shift = is_sequential ? mix_.alignment % case_.size : chance % case_.size;
    return detail::round_down(std::min(place * case_.size + shift, workload_.extent - case_.size),
                              mix_.alignment);
  }

  Mix mix_;
  unsigned threads_;
  /// Scrambled, so that this trial does not revisit an earlier trial's offsets, which are still
  /// cached.
  std::uint64_t seed_ = scramble(case_.workspace->fresh_seed());
  Workload workload_;
};

void add_mixed_row(Plan& plan, const Case& point, const Mix& mix) {
  RowName name = point.name("mixed")
                     .with("read_share", mix.read_share)
                     .with("distribution", mix.distribution.text());
  if (mix.alignment != point.size) name = name.with("alignment", mix.alignment);
  if (mix.sync == Sync::data) name = name.with("sync", to_string(mix.sync));
  if (mix.alignment > point.size)
    return plan.leave_out(name, "the alignment is larger than a request");
  const Direction direction = mix.read_share < 100 ? Direction::write : Direction::read;
  if (auto reason = point.why_unavailable(direction))
    return plan.leave_out(name, std::move(*reason));
  plan.add({name, point.group(direction),
            [point, mix] { return std::make_unique<MixedTrial>(point, mix); }});
}

}  // namespace

void plan_mixed(Plan& plan) {
  const Sweep& sweep = plan.sweep();
  const Axes axes{.caches = {Cache::warm}, .size = small_size, .callers = Callers::threads};
  plan.for_each_case("mixed", axes, [&](const Case& point) {
    for (const std::uint64_t share : chosen_or(sweep.read_shares, std::array{usual_read_share})) {
      for (const Distribution distribution :
           chosen_or(sweep.distributions, std::array<Distribution, 1>{})) {
        for (const std::uint64_t alignment : chosen_or(sweep.alignments, std::array{point.size})) {
          for (const Sync sync : chosen_or(sweep.syncs, std::array{Sync::none}))
            add_mixed_row(plan, point, {share, distribution, alignment, sync});
        }
      }
    }
  });
}

}  // namespace sluice::bench
