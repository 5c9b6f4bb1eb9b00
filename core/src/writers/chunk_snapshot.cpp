#include "writers/chunk_snapshot.hpp"

#include <cstring>

#include "memory/copy_stream.hpp"

namespace sluice::detail {

void ChunkSnapshot::clear() {
  for (SnapshotBlock& block : blocks_) block.used = 0;
  last_block_ = nullptr;
  parts_.clear();
}

SnapshotBlock& ChunkSnapshot::block_for(std::uint64_t offset, const StridedMemory& view) {
  SnapshotBlock fresh(options_, view);
  for (SnapshotBlock& block : blocks_) {
    const std::size_t start = block.used + (offset - block.used) % page_size();
    if (!block.has_kind_of(fresh) || start >= block.memory.size()) continue;
    block.used = start;
    return block;
  }
  fresh.allocate(
      std::clamp<std::size_t>(round_down(offset / 8, huge_page_size), huge_page_size, 64 * mib));
  fresh.used = offset % page_size();
  return blocks_.emplace_back(std::move(fresh));
}

void ChunkSnapshot::reserve(Extent range, const StridedMemory& view) {
  while (range.size > 0) {
    SnapshotBlock& block = block_for(range.offset, view);
    const std::size_t size = std::min(range.size, block.memory.size() - block.used);
    const std::lock_guard lock(mutex_);
    if (std::exchange(last_block_, &block) != &block)
      parts_.push_back({{static_cast<std::byte*>(block.memory.data()) + block.used, 0, block.space},
                        range.offset});
    Span& memory = parts_.back().memory;
    memory = {memory.data(), memory.size() + size, memory.space()};
    block.used += size;
    range = range.after(size);
  }
}

Receipt ChunkSnapshot::put(const Segment& stored, const Batch& batch,
                           const BatchTransfer::Settings& /*settings*/) {
  const Device device = batch.pieces.front().plan->memory.device;
  for (Extent rest{stored.offset, stored.memory.size()}; rest.size > 0;) {
    std::unique_lock lock(mutex_);
    const Segment part =
        *std::prev(std::ranges::upper_bound(parts_, rest.offset, {}, &Segment::offset));
    lock.unlock();
    const std::size_t size = std::min(rest.end(), part.offset + part.memory.size()) - rest.offset;
    void* to = static_cast<std::byte*>(part.memory.data()) + (rest.offset - part.offset);
    const void* from =
        static_cast<std::byte*>(stored.memory.data()) + (rest.offset - stored.offset);
    is_host_memory(part.memory.space()) && is_host_memory(stored.memory.space())
        ? (void)std::memcpy(to, from, size)
        : copy_and_wait(device, to, from, size);
    rest = rest.after(size);
  }
  return {};
}

}  // namespace sluice::detail
