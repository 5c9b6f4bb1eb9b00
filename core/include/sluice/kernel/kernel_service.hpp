#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include <sluice/kernel/ring_set.hpp>
#include <sluice/receipt.hpp>
#include <sluice/span.hpp>
#include <sluice/storage.hpp>
#include <sluice/stream.hpp>

namespace sluice {

/// The largest value of `KernelOptions::rings`.
inline constexpr unsigned max_kernel_rings = 256;
/// The largest value of `KernelOptions::depth`.
inline constexpr unsigned max_kernel_depth = 1024;

/// Options for a KernelReader.
///
/// Sluice chooses every count or size that is 0. Each is an upper bound, because the drive or the
/// pinned limit may allow less. A *ring* is an NVMe queue pair, and a *round* is the batch of
/// commands that a team submits with one doorbell write.
struct KernelOptions {
  /// The number of rings, at most `max_kernel_rings`. A team holds a ring for the duration of a
  /// request, and waits if none is free. The default is two per thread of the execution space, up
  /// to 128.
  unsigned rings = 0;
  /// The number of commands in one round, at most `max_kernel_depth`. The default is 256.
  unsigned depth = 0;
  /// The size in bytes of each ring's pinned bounce buffer, at most 64 MiB. A request that needs
  /// more takes several rounds. The default is 512 KiB.
  std::size_t round_bytes = 0;
  /// The number of host threads of the software controller, at most `max_threads`. The default is
  /// one less than the usable CPUs, of which at most 16 count.
  unsigned threads = 0;
  /// How long a kernel waits while no ring makes progress, before it fails with
  /// `KernelStatus::controller_lost`. It must be between 1 ms and 1 hour.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
};

namespace detail {

class KernelSession;

/// The host side of a `KernelReader`, which needs no Kokkos. Only `rings()` may be called while a
/// kernel uses the rings.
class KernelService {
 public:
  /// The kernels run on the device of `stream`. They may read into `memory` only if it is
  /// `writable`.
  KernelService(Stream stream, const Storage& storage, ConstSpan memory, bool writable,
                const KernelOptions& options);
  KernelService(const KernelService&) = delete;
  KernelService& operator=(const KernelService&) = delete;
  ~KernelService();

  /// Returns the state to pass to a kernel that is about to start.
  [[nodiscard]] const RingSet& rings();
  /// Returns the receipt of the kernels since the last call, or throws their first failure.
  Receipt collect();

 private:
  std::shared_ptr<KernelSession> session_;
};

}  // namespace detail
}  // namespace sluice
