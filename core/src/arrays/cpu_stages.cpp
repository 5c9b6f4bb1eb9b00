#include "arrays/cpu_stages.hpp"

#include "execute/packed_copies.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {

std::byte* GrowingBuffer::ensure_size(std::size_t bytes) {
  if (bytes <= size_) return data_;
  const std::size_t size = bytes >= mib / 2 ? round_up(bytes, huge_page_size) : bytes;
  size_ = 0;
  pages_.reset();
  pinned_.reset();
  data_ = space_ == Space::host ? pages_.emplace(Pages::anonymous(size)).data()
                                : pinned_.emplace(space_, size).data();
  size_ = size;
  return data_;
}

void CpuStages::run(Direction direction, const Batch& batch, std::byte* buffer,
                    std::uint64_t* results) {
  std::fill_n(results, batch.results, no_error_offset);
  StageWork work = batch.stages(direction, buffer, results);
  const StridedMemory& memory = batch.pieces.front().plan->memory;
  if (!is_host_memory(memory.space)) {
    for (const StridedCopy& copy : std::exchange(work.copies, {}))
      copy_by_mirror(direction, copy, memory);
  }
  run_on_host(work);
}

// For a View in GPU memory. The CPU works on a packed host mirror of the batch's part of the View,
// in the View's axis order.
void CpuStages::copy_by_mirror(Direction direction, StridedCopy copy, StridedMemory view) {
  const bool reads = direction == Direction::read;
  view.data = reads ? copy.to : const_cast<std::byte*>(copy.from);
  view.layout = reads ? copy.to_layout : copy.from_layout;
  std::byte* mirror = mirror_.ensure_size(view.layout.bytes());
  (reads ? copy.to_layout : copy.from_layout) = packed_like(view.layout);
  reads ? (void)(copy.to = mirror) : (void)(copy.from = mirror);
  if (reads) run_on_host({direction, {copy}});
  const DeviceScope scope(view.device);
  CopyStream stream(view.device);
  copy_strided(direction, view, mirror, stream.enqueueing());
  stream.finish();
  if (!reads) run_on_host({direction, {copy}});
}

}  // namespace sluice::detail
