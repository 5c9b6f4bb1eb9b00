#include "nvme/vfio_group.hpp"

#include <fcntl.h>
#include <linux/vfio.h>
#include <sys/ioctl.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/fail.hpp"
#include "memory/pages.hpp"

namespace sluice::detail::nvme {
namespace {

Descriptor open_group(const PciDevice& device) {
  const std::string node = device.vfio_group_node();
  if (Descriptor group = Descriptor::open(node, O_RDWR)) return group;
  const int code = errno;
  const std::string fix = code == EBUSY
                              ? fmt::format("another program has it; 'fuser -v {}' names it", node)
                              : fmt::format("to be granted it, run 'sudo chown $USER {}'", node);
  fail_system(ErrorKind::io, code, "cannot open {}, the IOMMU group of {} ({})", node,
              device.address(), fix);
}

/// The largest range of bus addresses that the IOMMU can translate and has not reserved.
Extent usable_bus_range(int container) {
  struct Reply {
    vfio_iommu_type1_info info;
    std::array<std::byte, 4096> capabilities;
  } reply{};
  reply.info.argsz = sizeof reply;
  // Linux before 5.4 does not report the ranges. Every IOMMU has at least 39 address bits, and
  // reserves nothing above 4 GiB.
  const Extent assumed{4 * gib, 500 * gib};
  if (ioctl(container, VFIO_IOMMU_GET_INFO, &reply) != 0) return assumed;
  const auto read_at = [&](auto& value, std::size_t offset) {
    std::memcpy(&value, reinterpret_cast<const std::byte*>(&reply) + offset, sizeof value);
  };
  Extent largest;
  vfio_info_cap_header header{};
  for (std::size_t at = reply.info.cap_offset; at != 0; at = header.next) {
    read_at(header, at);
    if (header.id != VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE) continue;
    std::uint32_t count = 0;
    read_at(count, at + offsetof(vfio_iommu_type1_info_cap_iova_range, nr_iovas));
    for (std::size_t i = 0; i < count; ++i) {
      vfio_iova_range range{};
      read_at(range,
              at + offsetof(vfio_iommu_type1_info_cap_iova_range, iova_ranges) + i * sizeof range);
      if (range.end - range.start > largest.size) largest = {range.start, range.end - range.start};
    }
  }
  return largest.size > 0 ? largest : assumed;
}

struct OpenGroups {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<VfioGroup>> by_node;
};

}  // namespace

int require_of_vfio(int result, const char* action, const std::string& address) {
  if (result < 0) fail_system(ErrorKind::io, errno, "VFIO cannot {} {}", action, address);
  return result;
}

std::shared_ptr<VfioGroup> VfioGroup::of(const PciDevice& device) {
  auto& open = process_wide<OpenGroups>();
  const std::lock_guard lock(open.mutex);
  std::weak_ptr<VfioGroup>& known = open.by_node[device.vfio_group_node()];
  auto group = known.lock();
  if (!group) known = group = std::make_shared<VfioGroup>(device);
  return group;
}

VfioGroup::VfioGroup(const PciDevice& device)
    : node_(device.vfio_group_node()),
      group_(open_group(device)),
      container_(attach_container(device)),
      bus_range_(usable_bus_range(container_.get())) {}

Descriptor VfioGroup::attach_container(const PciDevice& device) const {
  const std::string& address = device.address();
  vfio_group_status status{sizeof status, 0};
  require_of_vfio(ioctl(group_.get(), VFIO_GROUP_GET_STATUS, &status), "examine the group of",
                  address);
  if ((status.flags & VFIO_GROUP_FLAGS_VIABLE) == 0) {
    fail(ErrorKind::unavailable,
         "{} shares its IOMMU group with devices that other drivers hold ('ls "
         "{}/iommu_group/devices'); bind those to vfio-pci too, or move the drive to another slot",
         address, device.directory().string());
  }
  Descriptor container(require_of_vfio(open("/dev/vfio/vfio", O_RDWR | O_CLOEXEC),
                                       "open /dev/vfio/vfio for", address));
  const int fd = container.get();
  require_of_vfio(ioctl(group_.get(), VFIO_GROUP_SET_CONTAINER, &fd), "make a container for",
                  address);
  require_of_vfio(
      ioctl(fd, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU),
      "set up the IOMMU (it needs interrupt remapping, and 'sudo modprobe vfio_iommu_type1') "
      "for",
      address);
  return container;
}

Descriptor VfioGroup::open_device(const std::string& address) const {
  return Descriptor(require_of_vfio(ioctl(group_.get(), VFIO_GROUP_GET_DEVICE_FD, address.c_str()),
                                    "open", address));
}

std::optional<std::uint64_t> VfioGroup::map(Extent pages, bool is_writable, unsigned bits) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t bus = free_bus_address(pages, bits);
  const std::uint32_t flags = VFIO_DMA_MAP_FLAG_READ | (is_writable ? VFIO_DMA_MAP_FLAG_WRITE : 0);
  const vfio_iommu_type1_dma_map request{sizeof request, flags, pages.offset, bus, pages.size};
  if (ioctl(container_.get(), VFIO_IOMMU_MAP_DMA, &request) != 0) return std::nullopt;
  mapped_.emplace(bus, pages.size);
  return bus;
}

/// Returns the first gap that fits. The bus address has the same offset within a huge page as the
/// host address, so that the IOMMU can use huge pages.
std::uint64_t VfioGroup::free_bus_address(Extent pages, unsigned bits) const {
  const auto after = [&](std::uint64_t used) {
    return round_up(used + 1, huge_page_size) + pages.offset % huge_page_size;
  };
  std::uint64_t candidate = after(bus_range_.offset);
  for (const auto& [bus, size] : mapped_) {
    if (candidate + pages.size <= bus) break;
    candidate = after(bus + size);
  }
  const Extent wanted{candidate, pages.size};
  if (bus_range_.contains(wanted) &&
      static_cast<unsigned>(std::bit_width(wanted.end() - 1)) <= bits)
    return candidate;
  fail(ErrorKind::out_of_memory, "the IOMMU group {} has no room for {} more bytes", node_,
       pages.size);
}

void VfioGroup::unmap(std::uint64_t bus) noexcept {
  // A forked child shares the container, and must leave the parent's mappings in it.
  if (!owner_.is_this_process()) return;
  const std::lock_guard lock(mutex_);
  vfio_iommu_type1_dma_unmap request{};
  request.argsz = sizeof request;
  request.iova = bus;
  request.size = mapped_[bus];
  if (ioctl(container_.get(), VFIO_IOMMU_UNMAP_DMA, &request) == 0) mapped_.erase(bus);
}

}  // namespace sluice::detail::nvme
