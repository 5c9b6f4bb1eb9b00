#pragma once

#include <string>
#include <vector>

namespace sluice::test {

/// Records Kokkos Tools events during its lifetime. Only one instance may exist at a time.
class ToolsRecorder {
 public:
  /// Call this before Kokkos is initialized. A global Kokkos fence then also waits for the
  /// simulated GPU, if there is one.
  static void watch_global_fences();

  ToolsRecorder();
  ToolsRecorder(const ToolsRecorder&) = delete;
  ToolsRecorder& operator=(const ToolsRecorder&) = delete;
  ~ToolsRecorder();

  [[nodiscard]] int global_fences() const;
  [[nodiscard]] const std::vector<std::string>& closed_regions() const { return closed_; }
  /// The begin and end events of deep copies and profile sections, in order.
  [[nodiscard]] const std::vector<std::string>& transfers() const { return transfers_; }

 private:
  int fences_before_;
  std::vector<std::string> open_;
  std::vector<std::string> closed_;
  std::vector<std::string> transfers_;
};

}  // namespace sluice::test
