// The `kernel` suite: scattered reads and writes that a running kernel issues, and reads that it
// makes through a mapping.

#include <algorithm>

#include <sluice/kernel/kernel_service.hpp>

#include "base/fail.hpp"
#include "base/workers.hpp"
#include "kernels/scattered_reads.hpp"
#include "memory/copy_stream.hpp"
#include "suites/kernel_cases.hpp"
#include "suites/scattered_trial.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

using detail::kib;
using detail::mib;
using Words = std::vector<std::uint64_t>;

struct KernelCase {
  Case point;
  RegistrationMode registration_mode;
  /// 0 means Sluice's default, as it does for the case's depth.
  unsigned teams;
  Consumer consumer;
  Direction direction = Direction::read;

  [[nodiscard]] Backend backend() const { return backend_of(point.space); }
  [[nodiscard]] bool is_mapped() const { return point.options.path == Path::mapped; }

  /// Kokkos must be initialized.
  [[nodiscard]] ScatteredReads shape() const {
    const std::uint32_t most = most_depth(backend());
    if (point.options.depth > most)
      detail::fail(ErrorKind::unavailable,
                   "a team has at most {} threads here, and each makes one read", most);
    const std::uint32_t depth =
        point.options.depth != 0 ? point.options.depth : usual_depth(backend(), point.size);
    ScatteredReads reads{backend(), consumer, teams != 0 ? teams : usual_teams(backend()), depth,
                         point.size};
    reads.writes = direction == Direction::write;
    const std::uint64_t two_rounds = std::uint64_t{2} * reads.teams * depth * point.size;
    if (reads.writes && two_rounds > point.target->size() / 2)
      detail::fail(ErrorKind::unavailable, "two rounds of writes would cover over half the target");
    if (two_rounds > detail::gib)
      detail::fail(ErrorKind::unavailable, "two rounds of every team would take more than 1 GiB");
    return reads;
  }

  /// The requests per pass: enough to make the launch, and the wait for the last teams, negligible.
  [[nodiscard]] std::uint64_t places(const ScatteredReads& reads) const {
    const std::uint64_t bytes =
        std::min(backend() == Backend::host ? pass_bytes : 512 * mib,
                 reads.writes ? point.target->size() / 2 : 4 * point.target->size());
    const std::uint64_t in_flight = std::uint64_t{reads.teams} * reads.depth;
    return std::max(
        std::min(bytes / point.size, std::min(4096 * in_flight, std::uint64_t{1} << 20)),
        2 * in_flight);
  }
};

class KernelTrial : public ScatteredTrial {
 public:
  KernelTrial(const KernelCase& kernel, const ScatteredReads& shape)
      : ScatteredTrial(kernel.point, kernel.registration_mode, kernel.places(shape), true,
                       kernel.direction),
        reads_(shape),
        device_(detail::Device::current(kernel.backend())),
        words_(detail::space_with(kernel.backend(), detail::MemoryKind::device),
               3 * most_requests_per_pass() * sizeof(std::uint64_t)) {
    auto* words = reinterpret_cast<std::uint64_t*>(words_.data());
    reads_.offsets = words;
    reads_.nanoseconds = words + most_requests_per_pass();
    reads_.digests = words + 2 * most_requests_per_pass();
    reads_.memory = memory_->data();
    if (kernel.is_mapped()) {
      reads_.mapping =
          static_cast<const std::byte*>(registration().mapping(kernel.backend()).data());
    } else {
      service_.emplace(Stream{kernel.backend()}, storage_,
                       memory_->span(0, most_requests_per_pass() * case_.size), true,
                       KernelOptions{.rings = std::min(reads_.teams, max_kernel_rings),
                                     .threads = case_.options.threads});
    }
    warm_up();
  }

  [[nodiscard]] std::uint64_t request_granule() const override {
    return std::uint64_t{reads_.teams} * reads_.depth;
  }

  void prepare(std::uint64_t requests) final {
    ScatteredTrial::prepare(requests);
    reads_.requests = requests;
    copy_and_wait(device_, words_.data(), offsets_.data(), requests * sizeof(std::uint64_t));
    const Words nothing(reads_.rounds());
    copy_and_wait(device_, reads_.digests, nothing.data(), nothing.size() * sizeof(std::uint64_t));
  }

  Receipt run(std::uint64_t requests) final {
    run_kernel(reads_, service_ ? service_->rings() : detail::RingSet{});
    if (service_) return service_->collect();
    Receipt receipt;
    receipt.add(Route::mapped, requests * case_.size);
    return receipt;
  }

  void check(const Pass& pass) override {
    latencies_.clear();
    for (const std::uint64_t time : by_round(reads_.nanoseconds))
      latencies_.emplace_back(std::chrono::nanoseconds(time));
    ScatteredTrial::check(pass);
  }

 private:
  [[nodiscard]] Words by_round(const std::uint64_t* on_device) const {
    Words words(reads_.rounds());
    copy_and_wait(device_, words.data(), on_device, words.size() * sizeof(std::uint64_t));
    return words;
  }

  void check_bytes(const Pass& pass) override {
    if (reads_.consumer == Consumer::absent) return ScatteredTrial::check_bytes(pass);
    const Words digests = by_round(reads_.digests);
    const Content content = expected();
    detail::Pieces rounds(pass.bytes, reads_.depth * case_.size);
    detail::for_each_piece(
        rounds, {detail::default_threads(detail::any_node), detail::any_node}, [&](Extent piece) {
          Words words(piece.size / sizeof(std::uint64_t));
          content(piece, reinterpret_cast<std::byte*>(words.data()));
          std::uint64_t digest = 0;
          for (std::size_t place = 0; place < words.size(); ++place)
            digest += digest_of(words[place], place);
          if (digest == digests[piece.offset / rounds.piece_size()]) return;
          detail::fail(ErrorKind::wrong_bytes,
                       "the kernel consumed wrong bytes in the round that starts with offset {}",
                       offsets_[piece.offset / case_.size]);
        });
  }

  ScatteredReads reads_;
  detail::Device device_;
  /// The offsets, the times and the digests.
  Buffer words_;
  std::optional<detail::KernelService> service_;
};

void add_row(Plan& plan, const KernelCase& kernel) {
  RowName name = kernel.point.name("kernel");
  if (kernel.direction == Direction::write) name = name.with("work", "write");
  if (kernel.teams != 0) name = name.with("teams", kernel.teams);
  name = kernel.point.with_registration(name, kernel.registration_mode);
  if (kernel.consumer != Consumer::absent) {
    name = name.with("buffering", kernel.is_mapped()                        ? "none"
                                  : kernel.consumer == Consumer::overlapped ? "double"
                                                                            : "single");
  }
  if (kernel.direction == Direction::write && !kernel.point.target->is_all_scratch())
    return plan.leave_out(name, "kernels write only to scratch files; name a directory");
  if ((kernel.is_mapped() || kernel.consumer != Consumer::absent) && kernel.point.size % 16 != 0)
    return plan.leave_out(name, "this kernel takes sizes that are multiples of 16");
  if (kernel.is_mapped() && detail::kind_of(kernel.point.space) == detail::MemoryKind::pinned)
    return plan.leave_out(name,
                          "a file is pinned for the GPU only for its device and managed spaces");
  plan.add({name, kernel.point.group(kernel.direction), [kernel] {
              kernel.point.workspace->start_kokkos();
              return std::make_unique<KernelTrial>(kernel, kernel.shape());
            }});
}

void add_rows(Plan& plan, const Case& point, RegistrationMode registration_mode) {
  const Sweep& sweep = plan.sweep();
  const std::array<std::uint64_t, 1> usual{0};
  // A held mapping serves only reads.
  const bool writes =
      point.options.path == Path::direct && registration_mode == RegistrationMode::each;
  for (const std::uint64_t threads :
       chosen_or(point.options.path == Path::direct ? sweep.threads : Words{}, usual)) {
    Case tuned = point;
    tuned.options.threads = static_cast<unsigned>(threads);
    for (const std::uint64_t teams : chosen_or(sweep.teams, usual)) {
      for (const std::uint64_t depth : chosen_or(sweep.depths, usual)) {
        tuned.options.depth = static_cast<unsigned>(depth);
        for (const Consumer consumer :
             {Consumer::absent, Consumer::after_each_round, Consumer::overlapped}) {
          if (consumer == Consumer::overlapped && point.options.path == Path::mapped) continue;
          add_row(plan, {tuned, registration_mode, static_cast<unsigned>(teams), consumer});
        }
        if (writes)
          add_row(plan, {tuned, registration_mode, static_cast<unsigned>(teams), Consumer::absent,
                         Direction::write});
      }
    }
    if (!sweep.teams.empty() || !sweep.depths.empty()) continue;
    // Many teams hide each other's latency, so double buffering shows an effect only with few
    // teams.
    if (point.space != Space::host && point.options.path == Path::direct) {
      for (const Consumer consumer : {Consumer::after_each_round, Consumer::overlapped})
        add_row(plan, {tuned, registration_mode, 8, consumer});
    }
    // One request at a time.
    tuned.options.depth = 1;
    add_row(plan, {tuned, registration_mode, 1, Consumer::absent});
    if (writes) add_row(plan, {tuned, registration_mode, 1, Consumer::absent, Direction::write});
  }
}

}  // namespace

void plan_kernel(Plan& plan) {
  const Sweep& sweep = plan.sweep();
  for_each_kernel_case(plan, "kernel", [&](Case point) {
    for (const Path path : chosen_or(sweep.paths, std::array{Path::direct, Path::mapped})) {
      if (path != Path::direct && (path != Path::mapped || point.cache != Cache::warm)) {
        plan.leave_out(RowName("kernel")
                           .with("target", point.target_index)
                           .with("space", to_string(point.space))
                           .with("path", to_string(path)),
                       "a kernel has direct, and on a file mapped");
        continue;
      }
      point.options.path = path;
      for (const std::uint64_t size : chosen_or(
               sweep.sizes, std::array<std::uint64_t, 4>{512, 4 * kib, 32 * kib, 192 * kib})) {
        point.size = size;
        if (!plan.fits_target("kernel", point)) continue;
        for (const RegistrationMode registration_mode :
             chosen_or(sweep.registration_modes, all_registration_modes)) {
          // `mapped` always holds a Registration. On a drive, `held` is skipped, since the reader
          // registers its memory itself.
          if (registration_mode == RegistrationMode::held ? point.cache == Cache::warm
                                                          : path == Path::direct)
            add_rows(plan, point, registration_mode);
        }
      }
    }
  });
}

}  // namespace sluice::bench
