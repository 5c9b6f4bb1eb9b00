#include "suites/workload_trial.hpp"

#include <map>
#include <thread>

#include <sluice/transfer.hpp>

#include "harness/interrupt.hpp"
#include "harness/progress.hpp"

namespace sluice::bench {

/// Makes one thread's calls of a pass. A request's latency is the time in its call plus the time in
/// its wait.
class WorkloadTrial::Caller {
 public:
  Caller(WorkloadTrial& trial, std::size_t thread, Clock::time_point start)
      : trial_(trial),
        indices_(trial.by_thread_[thread]),
        latencies_(trial.latencies_[thread]),
        start_(start) {}

  Receipt run() {
    now_ = Clock::now();
    for (const std::size_t index : indices_) {
      const Call& call = trial_.calls_[index];
      if (trial_.pace_ == Pace::recorded) sleep_until(start_ + (call.time - trial_.origin_));
      make(call, trial_.checked_->segments_of(index));
    }
    while (!in_flight_.empty()) wait(in_flight_.begin());
    return receipt_;
  }

 private:
  struct Pending {
    Request request;
    Clock::duration submitting;
  };
  using InFlight = std::multimap<std::uint64_t, Pending>;

  void sleep_until(Clock::time_point time) {
    using namespace std::chrono_literals;
    // A sleep overshoots by about this much.
    constexpr auto slack = 100us;
    for (; now_ < time; now_ = Clock::now()) {
      throw_if_interrupted();
      if (time - now_ > slack)
        std::this_thread::sleep_for(std::min<Clock::duration>(time - now_ - slack, 50ms));
    }
  }

  void make(const Call& call, std::span<const Segment> parts) {
    const Clock::time_point began = now_;
    if (call.kind == Call::Kind::sync) {
      trial_.storage_.sync();
    } else if (call.kind == Call::Kind::wait) {
      // The transfers of an array share their call's number.
      for (auto [next, end] = in_flight_.equal_range(call.number); next != end;) wait(next++);
    } else if (call.is_async) {
      in_flight_.emplace(call.number, Pending{start(call, parts), Clock::now() - began});
    } else {
      receipt_ += move(call, parts);
    }
    now_ = Clock::now();
    if (call.moves_bytes() && !call.is_async) latencies_.push_back(now_ - began);
  }

  [[nodiscard]] Receipt move(const Call& call, std::span<const Segment> parts) const {
    const bool reads = call.kind == Call::Kind::read;
    const Options& options = call.is_uncached ? uncached_options_ : options_;
    const auto& [memory, offset] = parts.front();
    if (parts.size() > 1)
      return reads ? read_segments({}, parts, storage_, options)
                   : write_segments({}, storage_, parts, options);
    return reads ? read({}, memory, storage_, offset, options)
                 : write({}, storage_, memory, offset, options);
  }

  [[nodiscard]] Request start(const Call& call, std::span<const Segment> parts) const {
    const bool reads = call.kind == Call::Kind::read;
    const Options& options = call.is_uncached ? uncached_options_ : options_;
    const auto& [memory, offset] = parts.front();
    if (parts.size() > 1)
      return reads ? read_segments_async({}, parts, storage_, options)
                   : write_segments_async({}, storage_, parts, options);
    return reads ? read_async({}, memory, storage_, offset, options)
                 : write_async({}, storage_, memory, offset, options);
  }

  void wait(InFlight::iterator pending) {
    const Clock::time_point began = Clock::now();
    receipt_ += pending->second.request.wait();
    latencies_.push_back(pending->second.submitting + (Clock::now() - began));
    in_flight_.erase(pending);
  }

  WorkloadTrial& trial_;
  const Storage& storage_ = trial_.storage_;
  const Options options_ = trial_.request_options_;
  const Options uncached_options_ = trial_.uncached_options_;
  const std::vector<std::size_t>& indices_;
  std::vector<Clock::duration>& latencies_;
  Clock::time_point start_;
  Clock::time_point now_;
  InFlight in_flight_;
  Receipt receipt_;
};

WorkloadTrial::WorkloadTrial(const Case& point, const Options& request_options, bool writes,
                             Pace pace)
    : case_(point),
      request_options_(request_options),
      uncached_options_(request_options),
      pace_(pace),
      storage_(point.target->open(writes ? Mode::update : Mode::read)),
      cache_(storage_, point.cache),
      inspector_(point.workspace->inspector(point.space)) {
  // Only `auto` and `staged` can choose whether to bypass the page cache.
  const bool chooses =
      request_options.path == Path::automatic || request_options.path == Path::staged;
  if (writes && chooses && !storage_.why_unavailable(Path::direct, Space::host, Direction::write))
    uncached_options_.page_cache = PageCache::bypass;
}

WorkloadTrial::~WorkloadTrial() {
  try {
    // Sync now, so that this row's write-back does not run while the next row is timed.
    storage_.sync();
  } catch (const Error& error) {
    say("sluice: {}", error.what());
  }
}

void WorkloadTrial::begin_pass(const Workload& workload, std::span<const Call> calls) {
  calls_ = calls;
  const auto first = static_cast<std::size_t>(calls.data() - workload.calls.data());
  origin_ = workload.calls[std::max<std::size_t>(first, 1) - 1].time;
  const std::uint64_t bytes = checked_.emplace(workload, calls).memory_bytes();
  if (!memory_ || memory_->size() < bytes) {
    memory_.reset();
    memory_ = case_.workspace->buffer(case_.space, bytes);
  }
  const Span memory = memory_->span(0, bytes);
  if (case_.is_managed()) migrate(memory, true);
  checked_->prepare(memory, storage_, inspector_, case_.workspace->fresh_seed());

  std::map<std::uint32_t, std::vector<std::size_t>> indices;
  for (std::size_t index = 0; index < calls.size(); ++index)
    indices[calls[index].thread].push_back(index);
  by_thread_.clear();
  latencies_.assign(indices.size(), {});
  for (auto& entry : indices) {
    // Touch the vector's pages now, so that no timed call takes a page fault for them.
    latencies_[by_thread_.size()].resize(entry.second.size());
    latencies_[by_thread_.size()].clear();
    by_thread_.push_back(std::move(entry.second));
  }
  if (!pool_ || pool_->size() != by_thread_.size()) pool_.emplace(by_thread_.size());
  // A warm file is checked only before the first pass, since the check takes far longer than a pass
  // of small requests.
  if (case_.cache != Cache::warm || is_first_pass_) {
    cache_.begin_pass({0, workload.extent});
    // Later reads may hit what earlier calls have cached, so the cache state is verified only at
    // the start.
    cache_.require_for_writes();
  }
  pool_->wake();
}

Receipt WorkloadTrial::run(std::uint64_t /*requests*/) {
  const Clock::time_point start = Clock::now();
  std::vector<Receipt> receipts(by_thread_.size());
  pool_->run([&](std::size_t thread) { receipts[thread] = Caller(*this, thread, start).run(); });
  Receipt sum;
  for (const Receipt& receipt : receipts) sum += receipt;
  return sum;
}

void WorkloadTrial::check(const Pass& /*pass*/) {
  is_first_pass_ = false;
  checked_->check(storage_, inspector_);
  for (const auto& latencies : latencies_) sample_.add(latencies);
}

Figures WorkloadTrial::take_figures() {
  cache_.end_pass();
  is_first_pass_ = true;
  Figures figures = cache_.take_figures();
  sample_.move_into(figures);
  return figures;
}

}  // namespace sluice::bench
