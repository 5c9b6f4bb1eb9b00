#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include <sluice/buffer.hpp>
#include <sluice/error.hpp>

#include "io/target.hpp"

namespace sluice::detail {

/// Peer-to-peer DMA that goes astray completes with success, so each device's route to a target is
/// tried before it is trusted. The calling thread holds none of the target's queues.
class PeerProof {
 public:
  using Map = std::function<std::unique_ptr<PreparedBuffer>(ConstSpan)>;

  explicit PeerProof(Target& target) : target_(target) {}

  /// The first time, reads blocks into poisoned memory of `device`, and into the host's. If they
  /// differ it throws, now and ever after, without sending more DMA astray.
  void require_arrival(Space space, Device device, const Map& map);
  /// The other direction can fail alone, and has no harmless trial: the first write is read back.
  void check_first_write(const Command& written, Device device);

 private:
  struct Peer {
    Device device;
    /// Kept, because freeing it would wait for all work on the device.
    Buffer trial_memory;
    std::optional<Error> failure{};
    bool has_written = false;
  };

  [[nodiscard]] Peer* find(Device device);
  [[nodiscard]] std::optional<Error> try_reading(const Peer& peer, const Map& map) const;

  Target& target_;
  std::mutex mutex_;
  std::list<Peer> peers_;
};

}  // namespace sluice::detail
