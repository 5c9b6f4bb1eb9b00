#pragma once

#include <string>

namespace sluice {

/// Whether this process records its requests, as it does if `SLUICE_TRACE` names a file.
[[nodiscard]] bool is_tracing() noexcept;

/// In a trace, names the requests that this thread submits while it lives. The innermost that is
/// not empty counts.
class TraceLabel {
 public:
  explicit TraceLabel(std::string text) noexcept;
  TraceLabel(const TraceLabel&) = delete;
  TraceLabel& operator=(const TraceLabel&) = delete;
  ~TraceLabel();

  /// Empty if the calling thread has none.
  [[nodiscard]] static std::string current();

 private:
  std::string text_;
  const TraceLabel* outer_;
};

}  // namespace sluice
