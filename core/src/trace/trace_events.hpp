#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <sluice/receipt.hpp>
#include <sluice/trace.hpp>

#include "plan/transfer.hpp"

// What goes into a trace. docs/traces.md has the format.
namespace sluice::detail {

/// For a name that is not worth copying unless there is a trace.
[[nodiscard]] inline std::string if_tracing(const std::string& name) {
  return is_tracing() ? name : "";
}

/// A call of the public API, as a trace knows it.
struct TracedCall {
  /// One that this thread makes now, and that returns before its work ends.
  [[nodiscard]] static TracedCall detached(const char* kind);

  const char* kind = "blocking";
  /// By which a wait names it. 0 for a blocking one.
  std::uint64_t number = 0;
  int thread = 0;
  std::int64_t submitted = 0;
};

/// The transfers that this thread begins while it lives are parts of that call.
class PartsOfCall {
 public:
  explicit PartsOfCall(const TracedCall* call);
  PartsOfCall(const PartsOfCall&) = delete;
  PartsOfCall& operator=(const PartsOfCall&) = delete;
  ~PartsOfCall();

  /// Null outside of any.
  [[nodiscard]] static const TracedCall* current();

 private:
  const TracedCall* outer_;
};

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
  void begin();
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

/// The time that this thread spends in a wait for a request, or in a sync of a target.
class TracedPause {
 public:
  explicit TracedPause(std::uint64_t request);
  explicit TracedPause(const std::string& synced_target);
  TracedPause(const TracedPause&) = delete;
  TracedPause& operator=(const TracedPause&) = delete;
  ~TracedPause();

 private:
  std::uint64_t request_ = 0;
  const std::string* target_ = nullptr;
  std::int64_t began_;
};

}  // namespace sluice::detail
