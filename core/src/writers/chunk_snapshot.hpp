#pragma once

#include <deque>
#include <mutex>

#include "arrays/chunk_sink.hpp"
#include "writers/snapshot_block.hpp"

namespace sluice::detail {

/// The snapshot of compressed arrays, which consists of their chunks. Its memory grows as needed,
/// and is reused from one save to the next.
class ChunkSnapshot final : public ChunkSink {
 public:
  explicit ChunkSnapshot(const SnapshotOptions& options) : options_(options) {}

  /// Prepares for new chunks, starting at offset 0. The previous chunks must no longer be in use.
  void clear();
  void reserve(Extent range, const StridedMemory& view) override;
  Receipt put(const Segment& stored, const Batch& batch,
              const BatchTransfer::Settings& settings) override;

  /// The stored chunks. Each part's address and file offset are equal modulo the page size.
  [[nodiscard]] const std::vector<Segment>& parts() const { return parts_; }

 private:
  [[nodiscard]] SnapshotBlock& block_for(std::uint64_t offset, const StridedMemory& view);

  SnapshotOptions options_;
  std::deque<SnapshotBlock> blocks_;
  const SnapshotBlock* last_block_ = nullptr;
  /// Guards `parts_` while chunks are being added.
  std::mutex mutex_;
  std::vector<Segment> parts_;
};

}  // namespace sluice::detail
