#include "storage/file_mapping.hpp"

#include "base/container.hpp"
#include "storage/cached_bytes.hpp"

namespace sluice::detail {

FileMapping::FileMapping(Volume& volume, Extent range, Device device, Lifetime lifetime)
    : extent(range), pages(map_range(volume, range)), guard(pages), runtime(device.runtime) {
  const bool pins = runtime != &runtime_of(Backend::host);
  if (pins) require_room_in_container(range.size, "a pinned mapping");
  if (pins && lifetime == Lifetime::persistent) stale_pin_detector.emplace(volume, range);
  fault_in(volume, pages, {0, range.size}, range.offset);
  if (pins) pinning.emplace(device, pages.first_page(), pages.page_bytes(), Access::read_only);
}

FileMapping::FileMapping(Volume& volume, Extent range)
    : extent(range), pages(map_range(volume, range)), guard(pages), runtime(nullptr) {}

}  // namespace sluice::detail
