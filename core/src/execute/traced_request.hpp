#pragma once

#include <memory>

#include <sluice/receipt.hpp>

#include "plan/transfer.hpp"
#include "trace/trace_events.hpp"

namespace sluice::detail {

/// One request, from its submission on. It is recorded when it ends: with `succeed`, or else as a
/// failure.
class TracedRequest {
 public:
  /// Null unless this process traces.
  [[nodiscard]] static std::unique_ptr<TracedRequest> submit(const std::string& target,
                                                             const Transfer& transfer) {
    return is_tracing() ? std::make_unique<TracedRequest>(target, transfer) : nullptr;
  }

  TracedRequest(const std::string& target, const Transfer& transfer);
  TracedRequest(const TracedRequest&) = delete;
  TracedRequest& operator=(const TracedRequest&) = delete;
  ~TracedRequest();

  void add_ranges(const Segments& segments);
  /// Its call returns before it ends. `call` names how. Returns the number by which a wait names
  /// it.
  std::uint64_t detach(const char* call);
  /// `parent` is the call that it is a part of, if that has returned.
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
