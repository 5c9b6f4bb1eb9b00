#include "nvme/kmod_transport.hpp"

#include <fcntl.h>
#include <sluice_uapi.h>
#include <sys/ioctl.h>

#include <vector>

#include "nvme/pci_transport.hpp"

namespace sluice::detail::nvme {
namespace {

Descriptor open_node(const PciDevice& device) {
  const std::string node = kmod_node(device);
  if (Descriptor opened = Descriptor::open(node, O_RDWR)) return opened;
  const int code = errno;
  const std::string fix = code == EBUSY
                              ? fmt::format("another program has it; 'fuser -v {}' names it", node)
                              : "it takes root, or the node and CAP_SYS_RAWIO";
  fail_system(ErrorKind::io, code, "cannot open {} ({})", node, fix);
}

class KmodTransport : public PciTransport {
 public:
  explicit KmodTransport(const PciDevice& device) : PciTransport(device), node_(open_node(device)) {
    sluice_info info{};
    const int code = call(SLUICE_IOC_INFO, info);
    if (code == EPROTO || code == ENOTTY) {
      fail(ErrorKind::unavailable,
           "the loaded sluice module does not speak version {} of its interface; install the one "
           "that came with this library",
           SLUICE_UAPI_VERSION);
    }
    if (code != 0) fail_system(ErrorKind::io, code, "cannot find the registers of {}", address_);
    map_registers(node_.get(), {SLUICE_MMAP_REGISTERS, info.register_bytes});
  }

  [[nodiscard]] bool has_reset_device() const override { return false; }

  Pages allocate_rings(std::size_t size) override {
    require_owner();
    return Pages::of_device(node_.get(), {SLUICE_MMAP_RINGS, round_up(size, page_size())},
                            "memory for the rings of " + address_);
  }

  DmaMapping map_contiguous(std::byte* memory, std::size_t size) override {
    const sluice_map pinned = pin(memory, size, Access::read_write);
    if (pinned.segments == 1) return describe(pinned.start, pinned);
    unmap(pinned.handle);
    fail(ErrorKind::unavailable, "the rings of {} got no consecutive bus addresses", address_);
  }

  DmaMapping map(const std::byte* memory, std::size_t size, Access access) override {
    const sluice_map pinned = pin(memory, size, access);
    return describe(pinned.start, pinned);
  }

  [[nodiscard]] bool reaches_devices() const override { return true; }

  DmaMapping map_device(const ExportedMemory& memory, Access access) override {
    sluice_map request = request_for({memory.dma_buf.offset, memory.pages.size}, access);
    request.dma_buf = memory.dma_buf.fd.get();
    if (const int code = call(SLUICE_IOC_IMPORT, request)) {
      require_bound(code);
      fail_system(ErrorKind::unavailable, code,
                  "the GPU's driver does not let {} reach {} bytes of its memory (its BAR may be "
                  "full, or there is no peer-to-peer route between them; dmesg may say why)",
                  address_, request.bytes);
    }
    return describe(memory.pages.offset, request);
  }

  void stop_dma() noexcept override {
    sluice_header request{SLUICE_UAPI_VERSION, sizeof request};
    // This call fails only if the controller has been unbound, and unbinding has already stopped
    // it.
    ioctl(node_.get(), SLUICE_IOC_STOP, &request);
  }

 private:
  /// Returns 0 or the errno.
  template <class Request>
  int call(unsigned long command, Request& request) const noexcept {
    request.header = {SLUICE_UAPI_VERSION, sizeof request};
    return TEMP_FAILURE_RETRY(ioctl(node_.get(), command, &request)) == 0 ? 0 : errno;
  }

  void require_bound(int code) const {
    if (code == ENODEV) fail(ErrorKind::controller, "{} has been unbound or unplugged", address_);
  }

  [[nodiscard]] sluice_map request_for(Extent range, Access access) const {
    require_owner();
    sluice_map request{};
    request.start = range.offset;
    request.bytes = range.size;
    request.flags = access == Access::read_write ? SLUICE_MAP_WRITABLE : 0;
    return request;
  }

  sluice_map pin(const std::byte* memory, std::size_t size, Access access) const {
    sluice_map request = request_for(pages_around(memory, size), access);
    const int code = call(SLUICE_IOC_PIN, request);
    if (code == 0) return request;
    require_bound(code);
    fail_to_pin(code, request.bytes);
  }

  /// Takes ownership of a mapping that the module has made. `start` is its address in this process.
  DmaMapping describe(std::uintptr_t start, const sluice_map& mapped) const {
    try {
      std::vector<sluice_segment> segments(mapped.segments);
      sluice_segments request{{}, mapped.handle, mapped.segments, address_of(segments.data())};
      if (const int code = call(SLUICE_IOC_SEGMENTS, request)) {
        require_bound(code);
        fail_system(ErrorKind::io, code, "cannot get bus addresses for {}", address_);
      }
      std::vector<std::uint64_t> pages;
      pages.reserve(mapped.bytes / page_bytes);
      for (const sluice_segment& segment : segments) {
        for (std::uint64_t at = 0; at < segment.bytes; at += page_bytes)
          pages.push_back(segment.bus_address + at);
      }
      return {start, std::move(pages), [this, handle = mapped.handle] { unmap(handle); },
              mapped.device_bytes == mapped.bytes};
    } catch (...) {
      unmap(mapped.handle);
      throw;
    }
  }

  /// In a forked child and after an unbind, the module rejects the call, and there is nothing to
  /// undo.
  void unmap(std::uint32_t handle) const noexcept {
    sluice_unmap request{{}, handle, 0};
    (void)call(SLUICE_IOC_UNMAP, request);
  }

  Descriptor node_;
};

}  // namespace

std::string kmod_node(const PciDevice& device) {
  return "/dev/" SLUICE_NODE_PREFIX + device.address();
}

std::unique_ptr<Transport> open_kmod_transport(const PciDevice& device) {
  return std::make_unique<KmodTransport>(device);
}

}  // namespace sluice::detail::nvme
