#include "nvme/vfio_transport.hpp"

#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <sys/ioctl.h>

#include "nvme/pci_transport.hpp"
#include "nvme/vfio_group.hpp"

namespace sluice::detail::nvme {
namespace {

class VfioTransport : public PciTransport {
 public:
  explicit VfioTransport(const PciDevice& device)
      : PciTransport(device),
        group_(VfioGroup::of(device)),
        device_(group_->open_device(address_)),
        configuration_(region(VFIO_PCI_CONFIG_REGION_INDEX).offset) {
    map_registers(device_.get(), region(VFIO_PCI_BAR0_REGION_INDEX));
    require_of_vfio(set_command(PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE),
                    "allow DMA by", address_);
  }

  DmaMapping map_contiguous(std::byte* memory, std::size_t size) override {
    return map(memory, size, Access::read_write);
  }

  DmaMapping map(const std::byte* memory, std::size_t size, Access access) override {
    require_owner();
    const Extent pages = pages_around(memory, size);
    const auto bus = group_->map(pages, access == Access::read_write, address_bits_);
    if (!bus) fail_to_pin(errno, pages.size);
    return {pages.offset, *bus, [this, bus] { group_->unmap(*bus); }};
  }

  void stop_dma() noexcept override {
    set_command(PCI_COMMAND_MEMORY | PCI_COMMAND_INTX_DISABLE);
    // This read flushes earlier DMA: its completion cannot overtake the controller's posted writes.
    (void)read_register(0);
  }

 private:
  [[nodiscard]] Extent region(std::uint32_t index) const {
    vfio_region_info info{};
    info.argsz = sizeof info;
    info.index = index;
    require_of_vfio(ioctl(device_.get(), VFIO_DEVICE_GET_REGION_INFO, &info),
                    "find the registers of", address_);
    return {info.offset, info.size};
  }

  /// Sets the three bits that Sluice cares about in the PCI command register, and keeps the rest.
  int set_command(std::uint16_t bits) const noexcept {
    const auto place = static_cast<off_t>(configuration_ + PCI_COMMAND);
    std::uint16_t command = 0;
    if (pread(device_.get(), &command, sizeof command, place) < 0) return -1;
    command = static_cast<std::uint16_t>((command & ~PCI_COMMAND_MASTER) | bits);
    return static_cast<int>(pwrite(device_.get(), &command, sizeof command, place));
  }

  std::shared_ptr<VfioGroup> group_;
  Descriptor device_;
  std::uint64_t configuration_;
  unsigned address_bits_ = quirks_of(PciTransport::pci_id()).address_bits;
};

}  // namespace

std::unique_ptr<Transport> open_vfio_transport(const PciDevice& device) {
  return std::make_unique<VfioTransport>(device);
}

}  // namespace sluice::detail::nvme
