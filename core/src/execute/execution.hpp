#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include <sluice/receipt.hpp>

#include "base/workers.hpp"
#include "execute/probe.hpp"
#include "execute/request_context.hpp"
#include "execute/staging_ring.hpp"
#include "plan/plan.hpp"

namespace sluice::detail {

/// Runs one transfer on one storage: gets a plan, and hands each step to its executor. After its
/// destruction, nothing accesses the transfer's memory any more.
class Execution {
 public:
  /// `device` is the device that owns the transfer's memory.
  Execution(StorageState& storage, const Transfer& transfer, Device device,
            const RequestContext& context = {})
      : storage(storage), transfer(transfer), device(device), context(context) {}

  void require_path();
  /// Prefetches managed memory to the device. A copy into pages that are already on the device runs
  /// at PCIe bandwidth, whereas other pages fault one by one.
  void prefetch() const;
  /// Moves `part`, which is not empty and has just been checked against the storage's size. On
  /// return the storage has been read or written, but copies out of the staging ring may still be
  /// in flight.
  Receipt move(Extent part);
  /// Waits for the copies out of the staging ring, and throws if one has failed.
  void settle();
  /// Whether `settle` would return at once.
  [[nodiscard]] bool has_settled() { return !ring_user || ring_user->have_copies_finished(); }

  // Helpers for the executors.

  [[nodiscard]] Volume& volume() const { return storage.volume; }
  [[nodiscard]] const Segments& segments() const { return transfer.segments; }
  [[nodiscard]] Device copier() const { return copier_for(transfer.space, device); }
  [[nodiscard]] Parallelism parallelism(const Step& step) const {
    return {step.threads, node, step.part.size};
  }
  [[nodiscard]] QueueWait queue_wait() const {
    return context.is_awaited_by_stream ? QueueWait::limited : QueueWait::unlimited;
  }
  /// Runs a blocking move between the storage and host memory.
  void move_blocking(Command command) const {
    command.wait = queue_wait();
    volume().move(command);
  }
  /// Executors call this before each piece.
  void require_not_cancelled() const { context.require_not_cancelled(); }
  /// Returns the drives' receipt for a part that has been moved. `buffer` is the prepared buffer
  /// that the queues used.
  [[nodiscard]] Receipt receipt(Extent part, IoMode mode,
                                const PreparedBuffer* buffer = nullptr) const;

  StorageState& storage;
  const Transfer transfer;
  const Device device;
  RequestContext context;
  /// The NUMA node on which the transfer's threads run.
  const int node = context.node ? *context.node : device.numa_node();
  /// Whether the last `move` has copied from a mapping.
  std::atomic<bool> has_read_mapping = false;
  /// Set by a staged step, and reset by `settle`.
  std::optional<RingUser> ring_user;

 private:
  Receipt run(const Step& step, Probe& probe);
};

[[nodiscard]] inline Receipt receipt_for(Route route, std::uint64_t bytes) {
  Receipt receipt;
  receipt.add(route, bytes);
  return receipt;
}

}  // namespace sluice::detail
