#pragma once

#include <memory>

#include "schedule/stream_gate.hpp"

namespace sluice::detail {

struct PooledGate;

/// Assigns a gate to one request. All unfinished requests of a stream use the same gate. Streams
/// share a gate only if no further gate can be created, and are then served in the order of their
/// calls.
class GateTicket {
 public:
  /// The ticket is empty if there is no gate and none can be created. The device must be current.
  GateTicket(Device device, StreamHandle stream);
  GateTicket(GateTicket&& other) noexcept
      : pooled_(std::exchange(other.pooled_, nullptr)), stream_(other.stream_) {}
  GateTicket& operator=(GateTicket&&) = delete;
  ~GateTicket() { release(); }

  explicit operator bool() const { return pooled_ != nullptr; }
  /// The gate's own thread must never hold a copy of this pointer, which could be the last
  /// reference.
  [[nodiscard]] const std::shared_ptr<StreamGate>& gate() const;
  /// Releases the gate, without calling into a runtime.
  void release();

 private:
  PooledGate* pooled_ = nullptr;
  StreamHandle stream_;
};

void release_idle_gates();

}  // namespace sluice::detail
