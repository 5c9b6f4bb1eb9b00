#pragma once

#include <array>
#include <string>
#include <vector>

#include "doctor/examination.hpp"

// The doctor's verdicts. They depend only on the `Examination`, and never query the machine.
namespace sluice::bench::doctor {

/// `unknown`: the fact could not be read or tried. `skipped`: the check does not apply to this
/// machine.
enum class Status { ok, warning, failed, unknown, skipped };

[[nodiscard]] inline std::string_view name_of(Status status) {
  static constexpr std::array names{"ok", "warning", "failed", "unknown", "skipped"};
  return names.at(static_cast<std::size_t>(status));
}

struct Verdict {
  Status status = Status::unknown;
  std::string detail;
  /// Empty for `ok` and `skipped`.
  std::string fix{};
};

struct Check {
  std::string name;
  /// The device or the runtime, for a check that is repeated for several of them.
  std::string subject;
  Verdict verdict;
};

using Checks = std::vector<Check>;

/// The verdict on an attempt that did not work.
[[nodiscard]] inline Verdict verdict_of_failure(const Attempt& attempt, std::string fix) {
  return {attempt.outcome == Outcome::broke ? Status::failed : Status::warning, attempt.error,
          std::move(fix)};
}

/// The verdict of a check that needs a `device`, such as "GPU", and finds none in the tree.
[[nodiscard]] Verdict verdict_without(const PciTree& tree, const std::string& device);

void check_links(const PciTree& tree, Checks& checks);
void check_peers(const PciTree& tree, Checks& checks);
void check_gpus(const Examination& seen, Checks& checks);
void check_host(const Examination& seen, Checks& checks);
void check_target(const Examination& seen, Checks& checks);

[[nodiscard]] inline Checks judge(const Examination& seen) {
  Checks checks;
  check_links(seen.tree, checks);
  check_peers(seen.tree, checks);
  check_gpus(seen, checks);
  check_host(seen, checks);
  check_target(seen, checks);
  return checks;
}

}  // namespace sluice::bench::doctor
