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
  /// Returns the NUMA node on which the task's threads run.
  [[nodiscard]] virtual int node() const = 0;
  [[nodiscard]] virtual Direction direction() const = 0;
  /// Returns the file that the task will replace, if any.
  [[nodiscard]] virtual std::filesystem::path saved_file() const { return {}; }
  /// Called once the public call can no longer reject the task.
  virtual void accept() {}
  /// Marks the task as asynchronous in the trace. `call` is the kind of call. Returns the task's id
  /// in the trace, or 0.
  virtual std::uint64_t detach(const char* call) = 0;
  /// Returns the call that `detach` has recorded, if the trace must attribute several transfers to
  /// it.
  [[nodiscard]] virtual const TracedCall* traced_call() const { return nullptr; }

  /// Does the storage I/O. Copies out of the staging ring may still be in flight afterwards.
  virtual Receipt start(const RequestContext& context) = 0;
  [[nodiscard]] virtual bool has_settled() { return true; }
  /// Waits for the copies out of the staging ring.
  virtual void settle() {}

  Receipt run(const RequestContext& context = {}) {
    const Receipt receipt = start(context);
    settle();
    return receipt;
  }
};

}  // namespace sluice::detail
