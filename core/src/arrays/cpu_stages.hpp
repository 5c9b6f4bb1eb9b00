#pragma once

#include <sluice/buffer.hpp>

#include "arrays/batch.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {

/// A reusable, page-aligned host buffer. A heap allocation would reach the drive in single pages,
/// at half the speed.
class GrowingBuffer {
 public:
  explicit GrowingBuffer(Space space) : space_(space) {}

  /// Returns at least `bytes` bytes. The contents are lost if the buffer has to grow.
  std::byte* ensure_size(std::size_t bytes);

 private:
  Space space_;
  std::optional<Pages> pages_;
  std::optional<Buffer> pinned_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Runs the stages of batches on one thread of the CPU, for Views in any memory.
class CpuStages {
 public:
  /// `buffer` and `results` must be host memory.
  void run(Direction direction, const Batch& batch, std::byte* buffer, std::uint64_t* results);

 private:
  void copy_by_mirror(Direction direction, StridedCopy copy, StridedMemory view);

  GrowingBuffer mirror_{Space::host};
};

}  // namespace sluice::detail
