#pragma once

#include <memory>

#include <sluice/receipt.hpp>

#include "plan/transfer.hpp"
#include "trace/trace_events.hpp"

namespace sluice::detail {

/// Traces one request from its submission on. The destructor records the event, as a failure unless
/// `succeed` has been called.
class TracedRequest {
 public:
  /// Returns null unless tracing is enabled.
  [[nodiscard]] static std::unique_ptr<TracedRequest> submit(const std::string& target,
                                                             const Transfer& transfer) {
    return is_tracing() ? std::make_unique<TracedRequest>(target, transfer) : nullptr;
  }

  TracedRequest(const std::string& target, const Transfer& transfer);
  TracedRequest(const TracedRequest&) = delete;
  TracedRequest& operator=(const TracedRequest&) = delete;
  ~TracedRequest();

  void add_ranges(const Segments& segments);
  /// Marks the request as asynchronous. `call` is the kind of call. Returns the id by which wait
  /// events refer to the request.
  std::uint64_t detach(const char* call);
  /// Marks the start of the work. `parent` is the asynchronous call that this request is a part of,
  /// if any.
  void begin(const TracedCall* parent = nullptr);
  void add(const Receipt& receipt) { receipt_ += receipt; }
  void succeed() { has_succeeded_ = true; }

 private:
  std::string label_;
  std::string target_;
  Direction direction_;
  Space space_;
  Path path_;
  std::string ranges_;
  TracedCall call_;
  int track_ = 0;
  std::int64_t began_ = 0;
  Receipt receipt_;
  bool has_succeeded_ = false;
};

}  // namespace sluice::detail
