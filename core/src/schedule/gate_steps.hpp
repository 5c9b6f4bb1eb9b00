#pragma once

#include <memory>
#include <optional>

#include "schedule/stream_gate.hpp"
#include "schedule/task.hpp"

namespace sluice::detail {

/// A request in a stream, cut into steps that pass through the slots of a gate's buffer. Each step
/// has a part for the stream and a part for the gate's thread, which makes no call into a runtime.
class GateSteps {
 public:
  virtual ~GateSteps() = default;

  /// Host memory needs no copies, and so has no steps.
  [[nodiscard]] virtual std::size_t count() const = 0;
  /// On the caller's thread: puts all that the GPU does for a step into the stream.
  virtual void put_in(std::size_t step, StreamHandle stream) = 0;

  // The gate's thread calls the others.

  /// The stream has reached the request. For host memory this does all of the work.
  virtual Receipt begin(const RequestContext& context) = 0;
  /// Moves a step's bytes between the storage and its slot.
  virtual Receipt serve(std::size_t step, const RequestContext& context) = 0;
  /// If so, the stream's later work waits until `review` has seen every step.
  [[nodiscard]] virtual bool needs_review() const { return false; }
  /// The stream has passed a step of a read, and may have left results in its slot.
  virtual void review(std::size_t /*step*/) {}
  /// One of those calls has failed. This may throw the true cause.
  virtual void explain_failure() const {}
  /// All has succeeded, and the stream has left the gate.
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
  /// Copies that are in a stream cannot be taken back, so a read that is bound to fail gets none.
  virtual void require_readable() const = 0;
  /// Null if it cannot pass through that gate. The gate's device is current.
  [[nodiscard]] virtual std::unique_ptr<GateSteps> steps_at(StreamGate& gate) = 0;
};

}  // namespace sluice::detail
