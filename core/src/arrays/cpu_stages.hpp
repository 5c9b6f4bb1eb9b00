#pragma once

#include <sluice/buffer.hpp>

#include "arrays/batch.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {

/// Host memory that starts at a page. From the heap it would reach a drive in pieces of a page, at
/// half the speed.
class GrowingBuffer {
 public:
  explicit GrowingBuffer(Space space) : space_(space) {}

  /// It keeps what it held only if it is large enough already.
  std::byte* with_room(std::size_t bytes);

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
  /// `buffer` and `results` are the host's.
  void run(Direction direction, const Batch& batch, std::byte* buffer, std::uint64_t* results);

 private:
  void copy_by_mirror(Direction direction, StridedCopy copy, StridedMemory view);

  GrowingBuffer mirror_{Space::host};
};

}  // namespace sluice::detail
