#include "schedule/gate_pool.hpp"

#include <algorithm>
#include <list>
#include <set>

#include "base/fail.hpp"
#include "memory/device_context.hpp"

namespace sluice::detail {

struct PooledGate {
  std::shared_ptr<StreamGate> gate;
  /// The stream of each unfinished request.
  std::multiset<StreamHandle> streams{};
};

namespace {

/// A device's first gate is large enough to saturate PCIe alone. Further gates are smaller, since
/// their streams share the bandwidth anyway.
constexpr std::size_t first_gate_bytes = 48 * mib;
constexpr std::size_t further_gate_bytes = 6 * mib;
constexpr std::size_t most_gates_of_a_device = 16;

}  // namespace

struct GatePool final : DeviceContext::Part {
  explicit GatePool(Device /*device*/) {}

  template <class Leaves>
  void release_idle_if(const Leaves& leaves) {
    // The gates are destroyed after the unlock.
    std::list<PooledGate> released;
    const std::lock_guard lock(mutex);
    for (auto next = gates.begin(); next != gates.end();) {
      const auto one = next++;
      if (one->streams.empty() && leaves(*one->gate)) released.splice(released.end(), gates, one);
    }
  }
  void release_idle() override {
    release_idle_if([](const StreamGate&) { return true; });
  }

  /// The gates' threads take this mutex, so its holder must not call into a runtime.
  std::mutex mutex;
  std::list<PooledGate> gates;
};

GateTicket::GateTicket(Device device, StreamHandle stream) : stream_(stream) {
  const std::uint64_t context = device.runtime->context_identity();
  auto& pool = DeviceContext::part<GatePool>(device);
  pool.release_idle_if([&](const StreamGate& gate) { return gate.context() != context; });
  std::unique_lock lock(pool.mutex);
  for (bool may_add = true;; may_add = false) {
    // Prefer the stream's own gate, and otherwise the first of the least used gates.
    const auto load = [&](const PooledGate& one) {
      return one.streams.contains(stream) ? 0 : one.streams.size() + 1;
    };
    PooledGate* best = nullptr;
    const std::size_t count = pool.gates.size();
    for (PooledGate& one : pool.gates) {
      if (best == nullptr || load(one) < load(*best)) best = &one;
    }
    if (!may_add || count >= most_gates_of_a_device || (best != nullptr && load(*best) <= 1)) {
      if (best != nullptr) best->streams.insert(stream);
      pooled_ = best;
      return;
    }
    lock.unlock();
    std::list<PooledGate> fresh;
    (void)unavailable_reason([&] {
      fresh.push_back({std::make_shared<StreamGate>(
          device, count == 0 ? first_gate_bytes : further_gate_bytes)});
    });
    lock.lock();
    pool.gates.splice(pool.gates.end(), fresh);
  }
}

const std::shared_ptr<StreamGate>& GateTicket::gate() const { return pooled_->gate; }

void GateTicket::release() {
  if (pooled_ == nullptr) return;
  const std::lock_guard lock(DeviceContext::part<GatePool>(pooled_->gate->device()).mutex);
  pooled_->streams.erase(pooled_->streams.find(stream_));
  pooled_ = nullptr;
}

void release_idle_gates() { DeviceContext::release_idle(&typeid(GatePool)); }

}  // namespace sluice::detail
