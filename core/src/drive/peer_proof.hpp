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

/// Peer-to-peer DMA that goes astray completes with success, so each device's route to a drive is
/// tried before it is trusted. The calling thread holds none of the drive's queues.
class PeerProof {
 public:
  using Map = std::function<std::unique_ptr<PreparedBuffer>(ConstSpan)>;

  explicit PeerProof(Drive& drive) : drive_(drive) {}

  /// Maps device memory. The first time, it reads blocks into poisoned memory of that device, and
  /// into the host's. If they differ it throws, now and ever after.
  [[nodiscard]] std::unique_ptr<PreparedBuffer> map_proven(ConstSpan memory, const Map& map,
                                                           const Map& map_trial);
  /// Throws if the device's route has failed, so that no more DMA goes astray.
  void require_trust(Device device);
  /// Writing can fail alone, and has no harmless trial. So the start of the first write, which is
  /// whole blocks in `mapped`, is written by itself and read back.
  void prove_writing(const Command& write, PreparedBuffer& mapped, Device device);
  [[nodiscard]] bool has_proven_writing(Device device);

 private:
  struct Peer {
    Device device;
    /// Kept, because freeing it would wait for all work on the device.
    Buffer trial_memory;
    std::optional<Error> failure{};
    /// Whether the trial really went into the device, and so says something of peer-to-peer.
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
