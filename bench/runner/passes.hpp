#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "harness/row.hpp"
#include "ranks/ranks.hpp"

namespace sluice::bench {

/// Runs the passes of one trial at a time, in lockstep on all ranks. Rank 0 calls the methods,
/// which throw the error of any rank. The other ranks call `follow`.
class Passes {
 public:
  /// The pass sizes that the trial allows on every rank.
  struct Shape {
    std::uint64_t most_requests = 0;
    std::uint64_t granule = 1;
  };

  /// If `required` is set, a pass fails if any of its bytes take a different route.
  Passes(Ranks& ranks, std::span<const Row> rows, std::optional<Route> required);

  [[nodiscard]] Shape start(const Row& row);
  /// Runs and checks one pass of `requests` requests per rank. Returns the timed seconds of the
  /// slowest rank.
  double run(std::uint64_t requests);
  /// The sum of the passes since the last call.
  [[nodiscard]] Measurement take_measurement();
  [[nodiscard]] std::optional<Route> checked_route() const { return trial_->checked_route(); }
  void end_trial();

  /// Executes rank 0's commands. It ends by throwing `JobEnded`.
  [[noreturn]] void follow();

 private:
  enum class Step : char { start, prepare, run, check, report, end };

  std::vector<std::string> dispatch(Step step, const std::string& argument = {});
  std::string execute(const std::string& command);
  void run_timed();
  void check();
  [[nodiscard]] std::string report();

  Ranks& ranks_;
  std::map<std::string, const Row*> rows_;
  std::optional<Route> required_;
  const Row* row_ = nullptr;
  std::unique_ptr<Trial> trial_;
  Pass pass_;
  double pass_seconds_ = 0;
  Measurement sum_;
};

}  // namespace sluice::bench
