#pragma once

#include <memory>

#include "schedule/stream_gate.hpp"

namespace sluice::detail {

struct PooledGate;

/// One request's place at a gate. All unfinished requests of a stream have the same gate. Streams
/// share one only if there can be no further one, and then take turns in the order of their calls.
class GateTicket {
 public:
  /// Empty if there is no gate and none can be made. The device is current.
  GateTicket(Device device, StreamHandle stream);
  GateTicket(GateTicket&& other) noexcept
      : pooled_(std::exchange(other.pooled_, nullptr)), stream_(other.stream_) {}
  GateTicket& operator=(GateTicket&&) = delete;
  ~GateTicket() { give_back(); }

  explicit operator bool() const { return pooled_ != nullptr; }
  /// The gate's own thread must never hold a copy, which could be the last.
  [[nodiscard]] const std::shared_ptr<StreamGate>& gate() const;
  /// It makes no call into a runtime.
  void give_back();

 private:
  PooledGate* pooled_ = nullptr;
  StreamHandle stream_;
};

void release_idle_gates();

}  // namespace sluice::detail
