#pragma once

#include <memory>
#include <optional>

#include "schedule/stream_gate.hpp"
#include "schedule/task.hpp"

namespace sluice::detail {

/// An enqueued request, split into steps that pass through the slots of a gate's buffer. Each step
/// has a part for the stream and a part for the gate's thread. The gate's thread must not call into
/// a runtime.
class GateSteps {
 public:
  virtual ~GateSteps() = default;

  /// Returns the number of steps. Host memory needs no copies, and so has no steps.
  [[nodiscard]] virtual std::size_t count() const = 0;
  /// Enqueues the GPU's work for a step. Runs on the caller's thread.
  virtual void enqueue_work(std::size_t step, StreamHandle stream) = 0;

  // The gate's thread calls all of the following functions.

  /// Called when the stream reaches the request. For host memory, this does all of the work.
  virtual Receipt begin(const RequestContext& context) = 0;
  /// Moves a step's bytes between the storage and its slot.
  virtual Receipt serve(std::size_t step, const RequestContext& context) = 0;
  /// If true, the stream's later work waits until `review` has been called for every step.
  [[nodiscard]] virtual bool needs_review() const { return false; }
  /// Called after the stream has run a step of a read, which may have left results in its slot.
  virtual void review(std::size_t /*step*/) {}
  /// Called after one of the functions above has thrown. It may throw a more precise error.
  virtual void explain_failure() const {}
  /// Called after everything has succeeded, and the stream has left the gate.
  virtual void succeed(const Receipt& /*receipt*/) {}
};

/// A task that a stream can wait for.
class EnqueuedTask : public Task {
 public:
  struct Memory {
    Space space;
    Device device;
    Path path;
  };

  [[nodiscard]] virtual Memory memory() const = 0;
  /// Throws if the read is certain to fail. Enqueued copies cannot be withdrawn, so such a read
  /// must not enqueue any.
  virtual void require_readable() const = 0;
  /// Returns null if the task cannot use this gate. The gate's device must be current.
  [[nodiscard]] virtual std::unique_ptr<GateSteps> steps_at(StreamGate& gate) = 0;
};

}  // namespace sluice::detail
