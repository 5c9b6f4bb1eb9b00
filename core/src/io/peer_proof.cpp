#include "io/peer_proof.hpp"

#include <algorithm>
#include <vector>

#include "base/fail.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

using Bytes = std::vector<std::byte>;

/// Enough pages for a PRP list.
constexpr std::size_t trial_bytes = 16 * kib;

Bytes download(Device device, const std::byte* memory, std::size_t size) {
  Bytes bytes(size);
  copy_and_wait(device, bytes.data(), memory, size);
  return bytes;
}

Bytes read_into_host(Target& target, Extent range) {
  Bytes bytes(range.size);
  target.move({Direction::read, bytes.data(), bytes.size(), range.offset});
  return bytes;
}

Error never_arrived(const Target& target, std::string_view what) {
  return {ErrorKind::wrong_bytes,
          fmt::format("{} reported success, but its peer-to-peer DMA never arrived: {}. Likely "
                      "causes are ACS redirection on a bridge between the drive and the GPU, a "
                      "root complex that does not forward between them, an IOMMU fault (see "
                      "dmesg), or a GPU BAR that is too small. The path 'staged' avoids them all",
                      target.name(), what)};
}

}  // namespace

PeerProof::Peer* PeerProof::find(Device device) {
  const auto found = std::find_if(peers_.begin(), peers_.end(),
                                  [&](const Peer& peer) { return peer.device == device; });
  return found == peers_.end() ? nullptr : &*found;
}

void PeerProof::require_arrival(Space space, Device device, const Map& map) {
  const std::lock_guard lock(mutex_);
  Peer* peer = find(device);
  if (peer == nullptr) {
    const DeviceScope scope(device);
    const std::size_t block = target_.queue_alignment(Direction::read).block;
    const std::size_t size =
        std::min(round_up(trial_bytes, block), round_down(target_.size(), block));
    Peer tried{device, Buffer(space, size)};
    tried.failure = try_reading(tried, map);
    peer = &peers_.emplace_back(std::move(tried));
  }
  if (peer->failure) throw Error(*peer->failure);
}

std::optional<Error> PeerProof::try_reading(const Peer& peer, const Map& map) const {
  const Buffer& memory = peer.trial_memory;
  const auto mapped = map(memory);
  for (Bytes stored = read_into_host(target_, {0, memory.size()});;) {
    Bytes poison = stored;
    for (std::byte& value : poison) value = ~value;
    copy_and_wait(peer.device, memory.data(), poison.data(), poison.size());
    target_.run_queued({Direction::read, memory.data(), memory.size(), 0}, mapped.get());
    const Bytes found = download(peer.device, memory.data(), memory.size());
    if (found == stored) return std::nullopt;
    // Another thread may have written those blocks meanwhile, which proves nothing.
    const Bytes earlier = std::exchange(stored, read_into_host(target_, {0, memory.size()}));
    if (earlier != stored) continue;
    return never_arrived(target_, found == poison ? "the GPU's memory still holds its poison"
                                                  : "the GPU got other bytes than the host");
  }
}

void PeerProof::check_first_write(const Command& written, Device device) {
  const std::lock_guard lock(mutex_);
  Peer& peer = *find(device);
  if (!peer.has_written) {
    const std::size_t size = std::min(written.size, trial_bytes);
    if (read_into_host(target_, {written.offset, size}) != download(device, written.memory, size)) {
      peer.failure = never_arrived(
          target_, fmt::format("the {} bytes that it wrote at offset {} are not the GPU's",
                               written.size, written.offset));
    }
    peer.has_written = true;
  }
  if (peer.failure) throw Error(*peer.failure);
}

}  // namespace sluice::detail
