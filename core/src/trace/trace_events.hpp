#pragma once

#include <cstdint>
#include <string>

#include <sluice/trace.hpp>

#include "base/fail.hpp"

// The events of a trace. docs/traces.md describes the format.
namespace sluice::detail {

/// Returns a copy of `name` if tracing is enabled, and otherwise an empty string.
[[nodiscard]] inline std::string if_tracing(const std::string& name) {
  return is_tracing() ? name : "";
}

/// A call of the public API, as recorded in a trace.
struct TracedCall {
  /// Describes an asynchronous call that this thread is making now.
  [[nodiscard]] static TracedCall detached(const char* kind);

  const char* kind = "blocking";
  /// The id by which wait events refer to the call. It is 0 for a blocking call.
  std::uint64_t number = 0;
  int thread = 0;
  std::int64_t submitted = 0;
};

[[nodiscard]] std::int64_t trace_clock();
[[nodiscard]] std::string microseconds_text(std::int64_t nanoseconds);
/// Returns `text` as a JSON string. Invalid UTF-8 becomes the replacement character.
[[nodiscard]] std::string to_json_string(const std::string& text);

/// Records a slice that ends now. `arguments` is the content of a JSON object, without the braces.
void record_slice(std::string_view kind, const std::string& name, int track, std::int64_t began,
                  std::string_view arguments);

/// Calls `record`, and prints any exception. Losing a trace event is better than ending the program
/// for lack of memory.
template <class Record>
void record_if_possible(const Record& record) noexcept {
  try {
    record();
  } catch (const std::exception& error) {
    print_warning(std::string("the trace lacks an event: ") + error.what());
  }
}

/// Records the time that this thread spends waiting for a request, or syncing a target.
class TracedPause {
 public:
  explicit TracedPause(std::uint64_t request);
  explicit TracedPause(const std::string& synced_target);
  TracedPause(const TracedPause&) = delete;
  TracedPause& operator=(const TracedPause&) = delete;
  ~TracedPause();

  /// Set if the wait ended before the request did, so that a replay does not wait for the request
  /// here.
  bool has_timed_out = false;

 private:
  std::uint64_t request_ = 0;
  const std::string* target_ = nullptr;
  std::int64_t began_;
};

}  // namespace sluice::detail
