#include "drive/peer_dma_check.hpp"

#include <algorithm>
#include <vector>

#include "base/fail.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

using Bytes = std::vector<std::byte>;

/// Large enough that the test read needs a PRP list.
constexpr std::size_t trial_bytes = 16 * kib;

Bytes download(Device device, const std::byte* memory, std::size_t size) {
  Bytes bytes(size);
  copy_and_wait(device, bytes.data(), memory, size);
  return bytes;
}

Bytes read_into_host(Drive& drive, Extent range) {
  Bytes bytes(range.size);
  drive.move({Direction::read, bytes.data(), bytes.size(), range.offset});
  return bytes;
}

Error never_arrived(const Drive& drive, std::string_view what) {
  return {ErrorKind::wrong_bytes,
          fmt::format("{} reported success, but its peer-to-peer DMA never arrived: {}. Likely "
                      "causes are ACS redirection on a bridge between the drive and the GPU, a "
                      "root complex that does not forward between them, an IOMMU fault (see "
                      "dmesg), or a GPU BAR that is too small. The path 'staged' avoids them all",
                      drive.name(), what)};
}

}  // namespace

PeerDmaCheck::Peer* PeerDmaCheck::find(Device device) {
  const auto found = std::find_if(peers_.begin(), peers_.end(),
                                  [&](const Peer& peer) { return peer.device == device; });
  return found == peers_.end() ? nullptr : &*found;
}

std::unique_ptr<PreparedBuffer> PeerDmaCheck::map_verified(ConstSpan memory, const Map& map,
                                                           const Map& map_trial) {
  const Device device = Device::owning(memory);
  const DeviceScope scope(device);
  std::unique_lock lock(mutex_);
  Peer* peer = find(device);
  if (peer == nullptr) {
    const std::size_t block = drive_.queue_alignment(Direction::read).block;
    const std::size_t size =
        std::min(round_up(trial_bytes, block), round_down(drive_.size(), block));
    Peer tried{device, Buffer(memory.space(), size)};
    try_reading(tried, map_trial);
    peer = &peers_.emplace_back(std::move(tried));
  }
  if (peer->failure) throw Error(*peer->failure);
  // Mapping is slow, and other threads need not wait for it.
  lock.unlock();
  auto mapped = map(memory);
  lock.lock();
  if (peer->failure) throw Error(*peer->failure);
  if (!mapped->is_in_device() || peer->was_in_device) return mapped;
  try_reading(*peer, map_trial);
  if (peer->failure) throw Error(*peer->failure);
  if (peer->was_in_device) return mapped;
  fail(ErrorKind::unavailable,
       "the way from {} into the GPU cannot be tried, since the GPU's driver moves the trial's "
       "memory to the host",
       drive_.name());
}

void PeerDmaCheck::try_reading(Peer& peer, const Map& map) {
  const Buffer& memory = peer.trial_memory;
  const auto mapped = map(memory);
  for (Bytes stored = read_into_host(drive_, {0, memory.size()});;) {
    Bytes poison = stored;
    for (std::byte& value : poison) value = ~value;
    copy_and_wait(peer.device, memory.data(), poison.data(), poison.size());
    drive_.run_queued({Direction::read, memory.data(), memory.size(), 0}, mapped.get());
    const Bytes found = download(peer.device, memory.data(), memory.size());
    if (found == stored) {
      peer.was_in_device = mapped->is_in_device();
      return;
    }
    // If another thread has written these blocks meanwhile, the mismatch proves nothing, so try
    // again.
    const Bytes earlier = std::exchange(stored, read_into_host(drive_, {0, memory.size()}));
    if (earlier != stored) continue;
    has_failure_ = true;
    peer.failure = never_arrived(drive_, found == poison ? "the GPU's memory still holds its poison"
                                                         : "the GPU got other bytes than the host");
    return;
  }
}

void PeerDmaCheck::require_no_failed_check(Device device) {
  if (!has_failure_) return;
  const std::lock_guard lock(mutex_);
  if (const Peer* peer = find(device); peer != nullptr && peer->failure)
    throw Error(*peer->failure);
}

void PeerDmaCheck::verify_writing(const Command& write, PreparedBuffer& mapped, Device device) {
  const std::lock_guard lock(mutex_);
  Peer& peer = *find(device);
  if (peer.failure) throw Error(*peer.failure);
  if (peer.has_written) return;
  const Command start{Direction::write, write.memory,
                      std::min(write.size, peer.trial_memory.size()), write.offset};
  drive_.run_queued(start, &mapped);
  peer.has_written = read_into_host(drive_, {start.offset, start.size}) ==
                     download(device, start.memory, start.size);
  if (peer.has_written) return;
  has_failure_ = true;
  peer.failure =
      never_arrived(drive_, fmt::format("the {} bytes that it wrote at offset {} are not the GPU's",
                                        start.size, start.offset));
  throw Error(*peer.failure);
}

bool PeerDmaCheck::has_verified_writing(Device device) {
  const std::lock_guard lock(mutex_);
  const Peer* peer = find(device);
  return peer != nullptr && peer->has_written;
}

}  // namespace sluice::detail
