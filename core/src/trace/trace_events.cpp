#include "trace/trace_events.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/thread_id.hpp"
#include "trace/trace_file.hpp"

namespace sluice {
namespace detail {
namespace {

thread_local const TraceLabel* innermost_label = nullptr;

}  // namespace

std::int64_t trace_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string microseconds_text(std::int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

std::string to_json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void record_slice(std::string_view kind, const std::string& name, int track, std::int64_t began,
                  std::string_view arguments) {
  TraceFile::of_this_process().append(
      fmt::format(R"("ph":"X","cat":"{}","name":{},"tid":{},"ts":{},"dur":{},"args":{{{}}})", kind,
                  to_json_string(name), track, microseconds_text(began),
                  microseconds_text(trace_clock() - began), arguments));
}

TracedCall TracedCall::detached(const char* kind) {
  static std::atomic<std::uint64_t> count = 0;
  return {kind, ++count, thread_id(), trace_clock()};
}

TracedPause::TracedPause(std::uint64_t request)
    : request_(request), began_(is_tracing() ? trace_clock() : 0) {}

TracedPause::TracedPause(const std::string& synced_target)
    : target_(&synced_target), began_(is_tracing() ? trace_clock() : 0) {}

TracedPause::~TracedPause() {
  if (began_ == 0) return;
  record_if_possible([this] {
    const std::string kind = target_ != nullptr ? "sync" : has_timed_out ? "timeout" : "wait";
    record_slice(kind, kind, thread_id(), began_,
                 target_ != nullptr ? "\"target\":" + to_json_string(*target_)
                                    : fmt::format("\"id\":{}", request_));
  });
}

}  // namespace detail

TraceLabel::TraceLabel(std::string text) noexcept
    : text_(std::move(text)), outer_(std::exchange(detail::innermost_label, this)) {}

TraceLabel::~TraceLabel() { detail::innermost_label = outer_; }

std::string TraceLabel::current() {
  const TraceLabel* label = detail::innermost_label;
  while (label != nullptr && label->text_.empty()) label = label->outer_;
  return label != nullptr ? label->text_ : "";
}

}  // namespace sluice
