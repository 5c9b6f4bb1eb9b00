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

inline constexpr unsigned max_kernel_rings = 256;
inline constexpr unsigned max_kernel_depth = 1024;

/// Zero leaves a number to Sluice. Each is an upper limit: a drive, or the pinned limit, may allow
/// less.
struct KernelOptions {
  /// A team has a ring for the length of a request, and other teams wait for one.
  unsigned rings = 0;
  /// The commands in one round of a team.
  unsigned depth = 0;
  /// The bytes that one round can pass through pinned memory.
  std::size_t round_bytes = 0;
  /// The host threads of the software controller.
  unsigned threads = 0;
  /// A kernel gives up once no ring has had an answer for this long.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
};

namespace detail {

class KernelSession;

/// The host's side of a `KernelReader`, which needs no Kokkos. Its calls are for a time when no
/// kernel uses the rings, except `rings()`.
class KernelService {
 public:
  /// The kernels run on the device of `stream`. They only read `memory` unless it is `writable`.
  KernelService(Stream stream, const Storage& storage, ConstSpan memory, bool writable,
                const KernelOptions& options);
  KernelService(const KernelService&) = delete;
  KernelService& operator=(const KernelService&) = delete;
  ~KernelService();

  /// For a kernel that is about to start.
  [[nodiscard]] const RingSet& rings();
  /// What the kernels have moved since the last call. Throws what they met.
  Receipt collect();

 private:
  std::shared_ptr<KernelSession> session_;
};

}  // namespace detail
}  // namespace sluice
