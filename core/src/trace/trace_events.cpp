#include "trace/trace_events.hpp"

#include <atomic>
#include <chrono>

#include "formats/json.hpp"
#include "trace/trace_file.hpp"

namespace sluice {
namespace detail {
namespace {

thread_local const TraceLabel* innermost_label = nullptr;
thread_local const TracedCall* innermost_call = nullptr;

std::int64_t trace_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string microseconds(std::int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

/// Ends now. `arguments` is the inside of a JSON object.
void record_slice(std::string_view kind, const std::string& name, int track, std::int64_t began,
                  std::string_view arguments) {
  TraceFile::of_this_process().append(
      fmt::format(R"("ph":"X","cat":"{}","name":{},"tid":{},"ts":{},"dur":{},"args":{{{}}})", kind,
                  mended_json_string(name), track, microseconds(began),
                  microseconds(trace_clock() - began), arguments));
}

/// A trace that lacks an event is better than a program that ends for want of memory for it.
template <class Record>
void record_if_possible(const Record& record) noexcept {
  try {
    record();
  } catch (const std::exception& error) {
    report_unseen(std::string("the trace lacks an event: ") + error.what());
  }
}

}  // namespace

TracedCall TracedCall::detached(const char* kind) {
  static std::atomic<std::uint64_t> count = 0;
  return {kind, ++count, gettid(), trace_clock()};
}

PartsOfCall::PartsOfCall(const TracedCall* call) : outer_(std::exchange(innermost_call, call)) {}
PartsOfCall::~PartsOfCall() { innermost_call = outer_; }
const TracedCall* PartsOfCall::current() { return innermost_call; }

TracedRequest::TracedRequest(const std::string& target, const Transfer& transfer)
    : label_(TraceLabel::current()),
      target_(mended_json_string(target)),
      direction_(transfer.direction),
      space_(transfer.space),
      path_(transfer.options.path),
      call_{.submitted = trace_clock()} {
  add_ranges(transfer.segments);
}

void TracedRequest::add_ranges(const Segments& segments) {
  segments.for_each_range(segments.whole(), [&](std::uint64_t, Extent range) {
    fmt::format_to(std::back_inserter(ranges_), "{}{}+{}", ranges_.empty() ? "" : " ", range.offset,
                   range.size);
  });
}

std::uint64_t TracedRequest::detach(const char* call) {
  call_ = TracedCall::detached(call);
  return call_.number;
}

void TracedRequest::begin() {
  if (call_.number == 0 && innermost_call != nullptr) call_ = *innermost_call;
  if (call_.number == 0) call_.thread = gettid();
  track_ = call_.number == 0 ? call_.thread : TraceFile::of_this_process().take_track();
  began_ = trace_clock();
}

TracedRequest::~TracedRequest() {
  // Its call was refused, or it is a part of a call that failed before its turn.
  if (track_ == 0 && call_.number == 0) return;
  record_if_possible([this] {
    if (track_ == 0) begin();
    const std::string kind = direction_ == Direction::read ? "read" : "write";
    const auto route = receipt_.route();
    record_slice(
        kind, label_.empty() ? kind : label_, track_, began_,
        fmt::format(R"("call":"{}","id":{},"thread":{},"submitted":{},"target":{},"space":"{}",)"
                    R"("path":"{}","route":"{}","bytes":{},"ranges":"{}")",
                    call_.kind, call_.number, call_.thread, microseconds(call_.submitted), target_,
                    to_string(space_), to_string(path_),
                    !has_succeeded_ ? "failed"
                    : route         ? to_string(*route)
                                    : "none",
                    receipt_.bytes(), ranges_));
    if (call_.number != 0) TraceFile::of_this_process().give_back(track_);
  });
}

TracedPause::TracedPause(std::uint64_t request)
    : request_(request), began_(is_tracing() ? trace_clock() : 0) {}

TracedPause::TracedPause(const std::string& synced_target)
    : target_(&synced_target), began_(is_tracing() ? trace_clock() : 0) {}

TracedPause::~TracedPause() {
  if (began_ == 0) return;
  record_if_possible([this] {
    const std::string kind = target_ != nullptr ? "sync" : "wait";
    record_slice(kind, kind, gettid(), began_,
                 target_ != nullptr ? "\"target\":" + mended_json_string(*target_)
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
