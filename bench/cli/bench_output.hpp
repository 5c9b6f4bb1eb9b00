#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "cli/commands.hpp"

namespace sluice::bench {

/// Whether a run has produced anything that justifies replacing an earlier result file.
enum class RunOutcome { nothing, findings };

/// Prints the table and writes the result file of a run, on rank 0 only. The only kind of file that
/// it replaces is an earlier result. A run that measured nothing never replaces a result that has
/// rows.
class Output {
 public:
  Output(const BenchArguments& arguments, const Ranks& ranks);

  /// Checks that the `--out` file can be replaced, so that a bad name fails before the run. Call it
  /// once that file is known not to be a target.
  void claim_file();
  /// Saves the results so far, at most once per second. A launcher kills all ranks when one dies,
  /// and this file is then all that remains.
  void save_progress(const Results& so_far, RunOutcome outcome);
  /// Saves the error of a run that ended before its first row.
  void save_failure(const std::string& message);
  void finish(const Results& results, RunOutcome outcome);

  Facts facts;

 private:
  /// Returns false if an earlier result was kept instead.
  bool save(const std::string& json, RunOutcome outcome);
  bool save_incomplete(const Results& results, const std::string& why, RunOutcome outcome);

  const BenchArguments& arguments_;
  bool leads_;
  bool has_file_ = false;
  bool is_finished_ = false;
  std::optional<std::chrono::steady_clock::time_point> last_saved_;
};

}  // namespace sluice::bench
