#pragma once

#include <string>
#include <vector>

namespace sluice::test {

/// What Kokkos Tools are told while this lives. One at a time.
class ToolsWitness {
 public:
  /// Before Kokkos starts. From now on a global fence of Kokkos's also waits for the simulated GPU,
  /// if there is one.
  static void watch_global_fences();

  ToolsWitness();
  ToolsWitness(const ToolsWitness&) = delete;
  ToolsWitness& operator=(const ToolsWitness&) = delete;
  ~ToolsWitness();

  [[nodiscard]] int global_fences() const;
  [[nodiscard]] const std::vector<std::string>& closed_regions() const { return closed_; }
  /// Deep copies and profile sections, as they begin and end.
  [[nodiscard]] const std::vector<std::string>& transfers() const { return transfers_; }

 private:
  int fences_before_;
  std::vector<std::string> open_;
  std::vector<std::string> closed_;
  std::vector<std::string> transfers_;
};

}  // namespace sluice::test
