#include "writers/snapshot_block.hpp"

#include <sluice/buffer.hpp>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "memory/pinned_pages.hpp"

namespace sluice::detail {
namespace {

Space space_of_copy(const SnapshotOptions& options, Space view) {
  // cuFile and hipFile accept only memory of their own runtime.
  if (is_vendors(options.path) ? view == Space::host : is_host_memory(view)) return Space::host;
  const bool is_on_device = options.snapshot == Snapshot::device && !is_host_memory(view);
  return space_with(backend_of(view), is_on_device ? MemoryKind::device : MemoryKind::pinned);
}

}  // namespace

SnapshotBlock::SnapshotBlock(const SnapshotOptions& options, const StridedMemory& view)
    : space(space_of_copy(options, view.space)),
      device(space == Space::host ? Device::current(Backend::host) : view.device) {}

void SnapshotBlock::allocate(std::size_t size) try {
  const DeviceScope scope(device);
  memory = {nullptr, 0, space};
  owner_.reset();
  if (kind_of(space) == MemoryKind::pinned) {
    owner_ = allocate_pinned_pages(device, size);
    memory = {owner_.get(), size, space};
  } else {
    if (is_host_memory(space)) require_room_in_container(size, "a snapshot");
    const auto buffer = std::make_shared<Buffer>(space, size);
    memory = buffer->span(0, size);
    owner_ = buffer;
  }
} catch (const Error& error) {
  if (error.kind() != ErrorKind::out_of_memory) throw;
  fail(error.kind(), "{}; Snapshot::none saves without a copy", error.what());
}

}  // namespace sluice::detail
