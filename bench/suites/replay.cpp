// The `replay` suite: the calls of a trace, on a scratch file. A request is the whole trace.

#include <fmt/core.h>

#include <algorithm>

#include "suites/suites.hpp"
#include "suites/workload_trial.hpp"

namespace sluice::bench {
namespace {

class ReplayTrial final : public WorkloadTrial {
 public:
  ReplayTrial(const Case& point, const Workload& workload, bool writes, Pace pace)
      : WorkloadTrial(point, point.options, writes, pace), workload_(workload) {}

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override { return 1; }
  [[nodiscard]] std::uint64_t bytes_per_request(std::uint64_t /*size*/) const override {
    return bytes_of_pass();
  }
  [[nodiscard]] bool has_more_passes() const override { return next_ < workload_.calls.size(); }

  /// Each call needs memory of its own until it is checked, so a long trace takes several passes.
  void prepare(std::uint64_t /*requests*/) override {
    constexpr std::size_t most_calls = 65'536;
    if (!has_more_passes()) next_ = 0;
    const std::size_t first = next_;
    for (std::uint64_t bytes = 0; has_more_passes(); ++next_) {
      const Call& call = workload_.calls[next_];
      const std::uint64_t own = workload_.bytes_of(call);
      if (own > 0 && bytes > 0 && (bytes + own > large_size() || next_ - first >= most_calls))
        break;
      bytes += own;
    }
    begin_pass(workload_, std::span(workload_.calls).subspan(first, next_ - first));
  }

  Figures take_figures() override {
    Figures figures = WorkloadTrial::take_figures();
    figures["requests_replayed"] =
        static_cast<double>(std::ranges::count_if(workload_.calls, &Call::moves_bytes));
    return figures;
  }

 private:
  const Workload& workload_;
  std::size_t next_ = 0;
};

}  // namespace

void plan_replay(Plan& plan) {
  const Workload& workload = *plan.sweep().trace;
  std::uint64_t bytes = 0;
  for (const Extent range : workload.ranges) bytes += range.size;
  const bool writes = std::ranges::count(workload.calls, Call::Kind::write, &Call::kind) > 0;
  const Direction direction = writes ? Direction::write : Direction::read;
  plan.for_each_case("replay", {.caches = {Cache::warm}, .size = 0}, [&](Case point) {
    point.size = bytes;
    for (const Pace pace : chosen_or(plan.sweep().paces, std::array{Pace::flat})) {
      const RowName name = point.name("replay").with("pace", to_string(pace));
      if (!point.target->is_all_scratch()) {
        plan.leave_out(name, "a trace is replayed only on scratch files; name a directory");
      } else if (workload.extent > point.target->size()) {
        plan.leave_out(name, fmt::format("the trace needs a --file-size of {}", workload.extent));
      } else if (auto reason = point.why_unavailable(direction)) {
        plan.leave_out(name, std::move(*reason));
      } else {
        plan.add({name, point.group(direction), [point, &workload, writes, pace] {
                    return std::make_unique<ReplayTrial>(point, workload, writes, pace);
                  }});
      }
    }
  });
}

}  // namespace sluice::bench
