#include "writers/snapshot_block.hpp"

#include <sluice/buffer.hpp>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "base/process.hpp"
#include "base/workers.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {
namespace {

/// The runtime's own allocation zeroes small pages on one thread, which takes several times as
/// long.
struct PinnedPages {
  PinnedPages(Device device, std::size_t size)
      : pages(touched(size, device.numa_node())),
        pinning(device, pages.data(), size, Access::read_write) {}

  static Pages touched(std::size_t size, int node) {
    Pages fresh = Pages::anonymous(size, node);
    fresh.keep_from_children();
    Pieces parts(size, 4 * huge_page_size);
    for_each_piece(parts, {default_threads(node), node, size},
                   [&](Extent part) { fresh.touch(part); });
    return fresh;
  }

  Pages pages;
  Pinning pinning;
};

Space space_of_copy(const SnapshotOptions& options, Space view) {
  // A vendor's library serves only memory of its own runtime.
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
  if (is_host_memory(space)) require_room_in_container(size, "a snapshot");
  if (kind_of(space) == MemoryKind::pinned) {
    const auto pinned = make_for_this_process<PinnedPages>(device, size);
    memory = {pinned->pages.data(), size, space};
    owner_ = pinned;
  } else {
    const auto buffer = std::make_shared<Buffer>(space, size);
    memory = buffer->span(0, size);
    owner_ = buffer;
  }
} catch (const Error& error) {
  if (error.kind() != ErrorKind::out_of_memory) throw;
  fail(error.kind(), "{}; Snapshot::none saves without a copy", error.what());
}

}  // namespace sluice::detail
