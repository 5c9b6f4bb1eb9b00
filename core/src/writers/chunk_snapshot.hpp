#pragma once

#include <deque>
#include <mutex>

#include "arrays/chunk_sink.hpp"
#include "writers/snapshot_block.hpp"

namespace sluice::detail {

/// The snapshot of compressed arrays, which is their chunks. It grows with them, and is kept from
/// one save to the next.
class ChunkSnapshot final : public ChunkSink {
 public:
  explicit ChunkSnapshot(const SnapshotOptions& options) : options_(options) {}

  /// For new chunks, from the offset 0 on. Nothing may still use the last ones.
  void clear();
  void reserve(Extent range, const StridedMemory& view) override;
  Receipt put(const Segment& stored, const Batch& batch,
              const BatchTransfer::Settings& settings) override;

  /// Each lies at the same place in a page as its offset.
  [[nodiscard]] const std::vector<Segment>& parts() const { return parts_; }

 private:
  [[nodiscard]] SnapshotBlock& block_for(std::uint64_t offset, const StridedMemory& view);

  SnapshotOptions options_;
  std::deque<SnapshotBlock> blocks_;
  const SnapshotBlock* last_block_ = nullptr;
  /// Guards the parts while chunks are coming in.
  std::mutex mutex_;
  std::vector<Segment> parts_;
};

}  // namespace sluice::detail
