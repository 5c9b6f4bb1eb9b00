#pragma once

#include <string>

namespace sluice {

/// Returns whether this process records its requests in a trace. It does so if the environment
/// variable `SLUICE_TRACE` names a file.
[[nodiscard]] bool is_tracing() noexcept;

/// A scope guard that labels, in the trace, the requests that the current thread submits.
///
/// Labels nest, and the innermost label that is not empty applies. A transfer of a View carries the
/// View's label. Make a TraceLabel a local variable, so that labels are destroyed on their own
/// thread and in reverse order.
class TraceLabel {
 public:
  /// Applies the label `text` until this object is destroyed.
  /// @param text The label. If it is empty, the enclosing label still applies.
  explicit TraceLabel(std::string text) noexcept;
  /// A label cannot be copied.
  TraceLabel(const TraceLabel&) = delete;
  /// A label cannot be assigned.
  TraceLabel& operator=(const TraceLabel&) = delete;
  /// Restores the enclosing label.
  ~TraceLabel();

  /// Returns the label that applies on the calling thread, or an empty string if there is none.
  [[nodiscard]] static std::string current();

 private:
  std::string text_;
  const TraceLabel* outer_;
};

}  // namespace sluice
