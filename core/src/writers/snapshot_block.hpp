#pragma once

#include <memory>

#include <sluice/saving.hpp>

#include "memory/strided_memory.hpp"

namespace sluice::detail {

struct SnapshotOptions {
  Snapshot snapshot;
  /// The path of the write that follows.
  Path path;
};

/// One allocation of a snapshot.
struct SnapshotBlock {
  /// An empty block, in the memory space and on the device where a copy of `view` belongs.
  SnapshotBlock(const SnapshotOptions& options, const StridedMemory& view);

  [[nodiscard]] bool has_kind_of(const SnapshotBlock& other) const {
    return space == other.space && device == other.device;
  }
  /// Replaces the allocation, which loses its contents.
  void allocate(std::size_t size);

  Space space;
  Device device;
  Span memory{nullptr, 0, space};
  std::size_t used = 0;

 private:
  /// A `Buffer`, or pinned pages.
  std::shared_ptr<void> owner_;
};

}  // namespace sluice::detail
