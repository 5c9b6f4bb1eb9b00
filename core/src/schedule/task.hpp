#pragma once

#include <cstdint>
#include <filesystem>

#include <sluice/options.hpp>
#include <sluice/receipt.hpp>

#include "execute/request_context.hpp"

namespace sluice::detail {

/// The work of one call of the public API, which may run at once or in the background.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  [[nodiscard]] virtual std::uint64_t bytes() const = 0;
  /// Where its threads run.
  [[nodiscard]] virtual int node() const = 0;
  [[nodiscard]] virtual Direction direction() const = 0;
  /// The file that it replaces once it is complete, if any.
  [[nodiscard]] virtual std::filesystem::path saved_file() const { return {}; }
  /// Its call can no longer refuse it.
  virtual void accept() {}
  /// For a trace: its call, of this kind, returns before it ends. Returns its number there, or 0.
  virtual std::uint64_t detach(const char* call) = 0;
  /// The call that `detach` has noted, if the trace is to credit several transfers to it.
  [[nodiscard]] virtual const TracedCall* traced_call() const { return nullptr; }

  /// Does the storage's part. Copies out of the staging ring may still be under way afterwards.
  virtual Receipt start(const RequestContext& context) = 0;
  [[nodiscard]] virtual bool has_settled() { return true; }
  /// Waits for those copies.
  virtual void settle() {}

  Receipt run(const RequestContext& context = {}) {
    const Receipt receipt = start(context);
    settle();
    return receipt;
  }
};

}  // namespace sluice::detail
