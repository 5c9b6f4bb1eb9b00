#pragma once

#include <optional>

#include "suites/cache_control.hpp"
#include "suites/latency_sample.hpp"
#include "suites/plan.hpp"
#include "workload/checked_calls.hpp"
#include "workload/fork_join_pool.hpp"

namespace sluice::bench {

/// The base of the `mixed` and `replay` trials. In a pass, several threads make some of a
/// workload's calls.
class WorkloadTrial : public Trial {
 public:
  ~WorkloadTrial() override;
  Receipt run(std::uint64_t requests) final;
  void check(const Pass& pass) override;
  Figures take_figures() override;

 protected:
  WorkloadTrial(const Case& point, const Options& request_options, bool writes, Pace pace);

  /// Call this from `prepare`. `calls` is a subspan of `workload.calls`, and `workload` must
  /// outlive the pass.
  void begin_pass(const Workload& workload, std::span<const Call> calls);
  [[nodiscard]] std::uint64_t bytes_of_pass() const { return checked_->moved_bytes(); }

  Case case_;

 private:
  using Clock = LatencySample::Clock;
  class Caller;

  Options request_options_;
  Options uncached_options_;
  Pace pace_;
  Storage storage_;
  CacheControl cache_;
  Inspector& inspector_;
  std::shared_ptr<Buffer> memory_;
  std::span<const Call> calls_;
  /// The workload's time at which this pass starts. It is the time of the previous call, so that
  /// the pass includes the pause before its first call.
  std::chrono::nanoseconds origin_{};
  std::optional<CheckedCalls> checked_;
  /// For each thread, the indices of its calls.
  std::vector<std::vector<std::size_t>> by_thread_;
  std::vector<std::vector<Clock::duration>> latencies_;
  LatencySample sample_;
  std::optional<ForkJoinPool> pool_;
  bool is_first_pass_ = true;
};

}  // namespace sluice::bench
