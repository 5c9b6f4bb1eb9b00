#include "memory/exported_memory.hpp"

#include "base/fail.hpp"

namespace sluice::detail {

void require_exportable(Space space, Device device) {
  if (kind_of(space) != MemoryKind::device) {
    fail(ErrorKind::unavailable, "managed memory moves, so it cannot be exported to a drive");
  }
  const DeviceScope scope(device);
  device.runtime->require_export();
}

ExportedMemory::ExportedMemory(ConstSpan memory)
    : pages(pages_around(memory.data(), memory.size())) {
  const Device device = Device::owning(memory);
  require_exportable(memory.space(), device);
  const DeviceScope scope(device);
  auto* first = static_cast<std::byte*>(const_cast<void*>(memory.data()));
  dma_buf = device.runtime->export_memory(first - (address_of(first) - pages.offset), pages.size);
}

}  // namespace sluice::detail
