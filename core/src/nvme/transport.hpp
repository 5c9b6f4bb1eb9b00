#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <sluice/kernel/queue_engine.hpp>

#include "base/fail.hpp"
#include "memory/exported_memory.hpp"
#include "memory/pages.hpp"
#include "nvme/quirks.hpp"

namespace sluice::detail::nvme {

/// Memory that a controller can access by DMA while this object exists. The mapping must not
/// outlive its transport.
class DmaMapping {
 public:
  /// Maps the page at `start` to `bus_start`, and later pages to consecutive bus addresses.
  DmaMapping(std::uintptr_t start, std::uint64_t bus_start, std::function<void()> undo = {})
      : map_{start, bus_start}, undo_(std::move(undo)) {}
  /// `pages` has the bus address of each page from `start` on.
  DmaMapping(std::uintptr_t start, std::vector<std::uint64_t> pages,
             std::function<void()> undo = {}, bool in_device = false)
      : pages_(std::move(pages)),
        map_{start, 0, pages_.data()},
        undo_(std::move(undo)),
        in_device_(in_device) {}
  DmaMapping(const DmaMapping&) = delete;
  DmaMapping& operator=(const DmaMapping&) = delete;
  ~DmaMapping() {
    if (undo_) undo_();
  }

  /// The bus address of a byte.
  std::uint64_t operator()(std::uintptr_t address) const { return map_(address); }
  [[nodiscard]] const BusMap& bus_map() const { return map_; }
  /// The table that `bus_map` points to. It is empty if the bus addresses are consecutive.
  [[nodiscard]] std::span<const std::uint64_t> pages() const { return pages_; }

  /// Whether the whole mapping really is in a GPU's own memory, which a driver may have migrated.
  [[nodiscard]] bool is_in_device() const { return in_device_; }

 private:
  std::vector<std::uint64_t> pages_;
  BusMap map_;
  std::function<void()> undo_;
  bool in_device_ = false;
};

/// Throws for a forked child. The child has a copy of the rings but shares the parent's doorbells,
/// so it would replay old commands.
[[noreturn]] inline void fail_in_forked_child(const std::string& controller) {
  fail(ErrorKind::unavailable, "{} belongs to the process that opened it, not to a forked child",
       controller);
}

inline constexpr const char* host_memory_only =
    "this controller reaches host and pinned memory only; a drive that is bound with 'sluice bind "
    "--to sluice' reaches a GPU's";

/// How Sluice reaches a controller: its registers, and bus addresses for memory.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  [[nodiscard]] virtual PciId pci_id() const { return {}; }
  /// Whether opening the transport has reset the PCI device, as VFIO does.
  [[nodiscard]] virtual bool has_reset_device() const { return true; }
  [[nodiscard]] virtual std::uint32_t read_register(std::size_t offset) = 0;
  virtual void write_register(std::size_t offset, std::uint32_t value) = 0;
  /// The registers from offset 0x1000 on, which the queue engine writes directly.
  [[nodiscard]] virtual std::span<std::uint32_t> doorbells() = 0;

  /// Zeroed memory for rings, which need consecutive bus addresses.
  [[nodiscard]] virtual Pages allocate_rings(std::size_t size) { return Pages::anonymous(size); }
  /// Maps memory from `allocate_rings` to consecutive bus addresses.
  [[nodiscard]] virtual DmaMapping map_contiguous(std::byte* memory, std::size_t size) = 0;
  /// `access` is the access that the controller needs to the memory.
  [[nodiscard]] virtual DmaMapping map(const std::byte* memory, std::size_t size,
                                       Access access) = 0;

  [[nodiscard]] virtual bool reaches_devices() const { return false; }
  [[nodiscard]] virtual DmaMapping map_device(const ExportedMemory& /*memory*/, Access /*access*/) {
    fail(ErrorKind::unavailable, "{}", host_memory_only);
  }

  /// The owner of a queue calls this while it waits. The software controller serves commands here.
  virtual void lend_thread(std::uint16_t /*queue*/) {}
  /// Cuts the controller off from memory, even if it no longer obeys its registers.
  virtual void stop_dma() noexcept = 0;
};

}  // namespace sluice::detail::nvme
