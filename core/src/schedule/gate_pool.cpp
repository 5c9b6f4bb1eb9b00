#include "schedule/gate_pool.hpp"

#include <algorithm>
#include <list>
#include <set>

#include "base/fail.hpp"
#include "base/process.hpp"

namespace sluice::detail {

struct PooledGate {
  std::shared_ptr<StreamGate> gate;
  /// The stream of each unfinished request.
  std::multiset<StreamHandle> streams{};
};

namespace {

/// The first gate of a device can fill its link alone. Further streams share the link anyway.
constexpr std::size_t first_gate_bytes = 48 * mib;
constexpr std::size_t further_gate_bytes = 6 * mib;
constexpr std::size_t most_gates_of_a_device = 16;

struct GatePool {
  /// No call into a runtime is made under it, since the gates' threads take it.
  std::mutex mutex;
  std::list<PooledGate> gates;
};

/// Takes the idle gates that `leaves` out of the pool, to be destroyed with no lock held.
template <class Leaves>
std::list<PooledGate> take_idle(const Leaves& leaves) {
  auto& pool = process_wide<GatePool>();
  std::list<PooledGate> leaving;
  const std::lock_guard lock(pool.mutex);
  for (auto next = pool.gates.begin(); next != pool.gates.end();) {
    const auto one = next++;
    if (one->streams.empty() && leaves(*one->gate)) leaving.splice(leaving.end(), pool.gates, one);
  }
  return leaving;
}

}  // namespace

GateTicket::GateTicket(Device device, StreamHandle stream) : stream_(stream) {
  const std::uint64_t context = device.runtime->context_identity();
  (void)take_idle(
      [&](const StreamGate& gate) { return gate.device() == device && gate.context() != context; });
  auto& pool = process_wide<GatePool>();
  std::unique_lock lock(pool.mutex);
  for (bool may_add = true;; may_add = false) {
    // The stream's own gate; or else the least used, and of those the first.
    const auto load = [&](const PooledGate& one) {
      return one.streams.contains(stream) ? 0 : one.streams.size() + 1;
    };
    PooledGate* best = nullptr;
    std::size_t count = 0;
    for (PooledGate& one : pool.gates) {
      if (one.gate->device() != device) continue;
      if (best == nullptr || load(one) < load(*best)) best = &one;
      ++count;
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

void GateTicket::give_back() {
  if (pooled_ == nullptr) return;
  const std::lock_guard lock(process_wide<GatePool>().mutex);
  pooled_->streams.erase(pooled_->streams.find(stream_));
  pooled_ = nullptr;
}

void release_idle_gates() {
  (void)take_idle([](const StreamGate&) { return true; });
}

}  // namespace sluice::detail
