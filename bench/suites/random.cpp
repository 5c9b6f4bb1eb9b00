// The `random` suite: many small reads, one at a time from each thread, and as batches.

#include <unistd.h>

#include <mutex>
#include <set>

#include <sluice/transfer.hpp>

#include "base/workers.hpp"
#include "storage/storage_state.hpp"
#include "suites/scattered_trial.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

class RandomTrial : public ScatteredTrial {
 public:
  /// With `bare_pread`, each request is the system call alone, with nothing of Sluice around it.
  RandomTrial(const Case& point, RegistrationMode registration_mode, bool bare_pread)
      : ScatteredTrial(point, registration_mode, usual_places(point)),
        whole_(storage_.state()->volume.first_share({})),
        device_(detail::Device::current(backend_of(point.space))),
        threads_(point.options.threads != 0 ? point.options.threads
                                            : detail::default_threads(device_.numa_node())) {
    while (bare_pread && bare_files_.size() < threads_)
      bare_files_.push_back(whole_.drive->cached_file()->reopen(false));
    warm_up();
  }

  Receipt run(std::uint64_t requests) final {
    // Threads claim a few requests at a time, to reduce contention on the counter.
    detail::Pieces shares(requests, std::clamp<std::uint64_t>(requests / (8 * threads_), 1, 32));
    std::mutex mutex;
    Receipt sum;
    detail::run_threads(shares, {threads_, device_.numa_node()}, [&](unsigned worker) {
      Receipt receipt;
      while (const auto share = shares.claim()) run_share(*share, worker, receipt);
      const std::lock_guard lock(mutex);
      sum += receipt;
    });
    return sum;
  }

 private:
  void run_share(Extent share, unsigned worker, Receipt& receipt) {
    auto start = Clock::now();
    for (std::uint64_t i = share.offset; i < share.end(); ++i) {
      if (bare_files_.empty()) {
        receipt += read_one(i);
      } else {
        // A failure or a short read leaves poison for the check to find.
        const ssize_t got =
            pread(bare_files_[worker].get(), memory_->data() + i * case_.size, case_.size,
                  static_cast<off_t>(whole_.range.offset + offsets_[i]));
        receipt.add(Route::naive, static_cast<std::uint64_t>(std::max<ssize_t>(got, 0)));
      }
      const auto end = Clock::now();
      latencies_[i] = end - std::exchange(start, end);
    }
  }

  /// The file that holds the target, and the target's offset in it.
  detail::Share whole_;
  detail::Device device_;
  unsigned threads_;
  /// One descriptor per thread, which is the fastest way to use `pread`.
  std::vector<detail::Descriptor> bare_files_;
};

/// Times `read_batch`. Here `threads` means `Options::threads`. A read's latency is the latency of
/// its batch.
class BatchTrial : public ScatteredTrial {
 public:
  BatchTrial(const Case& point, RegistrationMode registration_mode, std::uint64_t batch)
      : ScatteredTrial(point, registration_mode,
                       std::max(batch, detail::round_down(usual_places(point), batch))),
        batch_(batch) {
    warm_up();
  }

  [[nodiscard]] std::uint64_t request_granule() const override { return batch_; }

  Receipt run(std::uint64_t requests) final {
    Receipt receipt;
    latencies_.clear();
    for (std::uint64_t first = 0; first < requests; first += batch_) {
      const std::uint64_t count = std::min(batch_, requests - first);
      const auto start = Clock::now();
      receipt +=
          read_batch(Stream{}, memory_->span(first * case_.size, count * case_.size), storage_,
                     {&offsets_[first], count * sizeof(std::uint64_t), Space::host}, case_.options);
      latencies_.push_back(Clock::now() - start);
    }
    return receipt;
  }

 private:
  std::uint64_t batch_;
};

void add_batch_rows(Plan& plan, const Case& point, RegistrationMode registration_mode) {
  const Path path = point.options.path;
  // The other paths execute a batch one read at a time.
  if (path != Path::automatic && path != Path::staged && path != Path::direct) return;
  const bool evicts = point.cache == Cache::cold && point.target->has_page_cache();
  const std::uint64_t most =
      evicts ? ScatteredTrial::usual_places(point) : 512 * detail::mib / point.size;
  std::set<std::uint64_t> batches;
  for (const std::uint64_t batch : chosen_or(plan.sweep().batches, std::array<std::uint64_t, 1>{0}))
    batches.insert(batch != 0 ? batch : ScatteredTrial::usual_places(point));
  for (const std::uint64_t batch : batches) {
    const RowName name =
        point.with_registration(point.name("random"), registration_mode).with("batch", batch);
    if (batch > most) {
      plan.leave_out(name, evicts ? "the reads of so large a batch would warm each other"
                                  : "a batch may take 512 MiB");
      continue;
    }
    plan.add({name, point.group(Direction::read), [point, registration_mode, batch] {
                return std::make_unique<BatchTrial>(point, registration_mode, batch);
              }});
  }
}

}  // namespace

void plan_random(Plan& plan) {
  const Axes axes{.caches = {all_caches.begin(), all_caches.end()},
                  .size = small_size,
                  .callers = Callers::threads};
  plan.for_each_case("random", axes, [&](const Case& point) {
    for (const RegistrationMode registration_mode :
         scattered_registration_modes(plan.sweep(), point)) {
      plan.add({point.with_registration(point.name("random"), registration_mode),
                point.group(Direction::read), [point, registration_mode] {
                  return std::make_unique<RandomTrial>(point, registration_mode, false);
                }});
      add_batch_rows(plan, point, registration_mode);
    }
    // The bare `pread` baseline is the upper bound for `naive`, so it is planned with that path.
    if (point.options.path != Path::naive || point.space != Space::host ||
        !point.target->has_page_cache() || !point.target->members().empty())
      return;
    plan.add({point.name("random", "pread"), point.group(Direction::read), [point] {
                return std::make_unique<RandomTrial>(point, RegistrationMode::each, true);
              }});
  });
}

}  // namespace sluice::bench
