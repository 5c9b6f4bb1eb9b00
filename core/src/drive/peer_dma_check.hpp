#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include <sluice/buffer.hpp>
#include <sluice/error.hpp>

#include "drive/drive.hpp"

namespace sluice::detail {

/// Tests peer-to-peer DMA between a drive and each GPU before Sluice relies on it, because DMA that
/// never arrives still completes with success. The calling thread must hold none of the drive's
/// queues.
class PeerDmaCheck {
 public:
  using Map = std::function<std::unique_ptr<PreparedBuffer>(ConstSpan)>;

  explicit PeerDmaCheck(Drive& drive) : drive_(drive) {}

  /// Maps device memory for DMA. The first call for a device reads the same blocks into poisoned
  /// device memory and into host memory. If the results differ, this call and all later calls
  /// throw.
  [[nodiscard]] std::unique_ptr<PreparedBuffer> map_verified(ConstSpan memory, const Map& map,
                                                             const Map& map_trial);
  /// Throws if a test has failed for this device, so that no further DMA is misdirected.
  void require_no_failed_check(Device device);
  /// Tests writing, which can fail even if reading works. There is no harmless test write, so the
  /// start of the first real write is written separately and read back. `write` consists of whole
  /// blocks in `mapped`.
  void verify_writing(const Command& write, PreparedBuffer& mapped, Device device);
  [[nodiscard]] bool has_verified_writing(Device device);

 private:
  struct Peer {
    Device device;
    /// The test buffer. It is kept, because freeing it would wait for all work on the device.
    Buffer trial_memory;
    std::optional<Error> failure{};
    /// Whether the test buffer really was in device memory, so that the test used peer-to-peer DMA.
    bool was_in_device = false;
    bool has_written = false;
  };

  [[nodiscard]] Peer* find(Device device);
  void try_reading(Peer& peer, const Map& map);

  Drive& drive_;
  std::mutex mutex_;
  std::list<Peer> peers_;
  std::atomic<bool> has_failure_ = false;
};

}  // namespace sluice::detail
