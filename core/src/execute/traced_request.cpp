#include "execute/traced_request.hpp"

#include "base/thread_id.hpp"
#include "trace/trace_file.hpp"

namespace sluice::detail {

TracedRequest::TracedRequest(const std::string& target, const Transfer& transfer)
    : label_(TraceLabel::current()),
      target_(to_json_string(target)),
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

void TracedRequest::begin(const TracedCall* parent) {
  if (call_.number == 0 && parent != nullptr) call_ = *parent;
  if (call_.number == 0) call_.thread = thread_id();
  track_ = call_.number == 0 ? call_.thread : TraceFile::of_this_process().take_track();
  began_ = trace_clock();
}

TracedRequest::~TracedRequest() {
  // Record nothing if the call was rejected, or if its parent call failed before this part started.
  if (track_ == 0 && call_.number == 0) return;
  record_if_possible([this] {
    if (track_ == 0) begin();
    const std::string kind = direction_ == Direction::read ? "read" : "write";
    const auto route = receipt_.route();
    record_slice(
        kind, label_.empty() ? kind : label_, track_, began_,
        fmt::format(R"("call":"{}","id":{},"thread":{},"submitted":{},"target":{},"space":"{}",)"
                    R"("path":"{}","route":"{}","bytes":{},"uncached":{},"ranges":"{}")",
                    call_.kind, call_.number, call_.thread, microseconds_text(call_.submitted),
                    target_, to_string(space_), to_string(path_),
                    !has_succeeded_ ? "failed"
                    : route         ? to_string(*route)
                                    : "none",
                    receipt_.bytes(), receipt_.uncached_bytes(), ranges_));
    if (call_.number != 0) TraceFile::of_this_process().release_track(track_);
  });
}

}  // namespace sluice::detail
