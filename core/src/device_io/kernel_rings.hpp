#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <sluice/kernel/kernel_service.hpp>

#include "device_io/ring_servers.hpp"
#include "device_io/watched_medium.hpp"
#include "drive/edge_locks.hpp"
#include "drive/nvme_drive.hpp"
#include "memory/pinned_pool.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {

/// The NVMe queue pairs that a kernel drives, and their bounce buffers. All are in host memory that
/// both the kernel and the controller can access. If the target is an NVMe drive, its own
/// controller is used. Otherwise a software controller serves the target's file or members.
class KernelRings {
 public:
  KernelRings(StorageState& storage, Device device, const KernelOptions& options);
  KernelRings(const KernelRings&) = delete;
  KernelRings& operator=(const KernelRings&) = delete;
  ~KernelRings() { close(); }

  [[nodiscard]] NvmeDrive& target() const { return *target_; }
  [[nodiscard]] std::uint32_t count() const { return static_cast<std::uint32_t>(queues_.size()); }
  [[nodiscard]] std::uint32_t depth() const { return layout_.slots - 1; }
  [[nodiscard]] std::uint32_t bounce_bytes() const { return layout_.bounce_bytes; }
  /// Returns a ring with the addresses that the kernel uses. The caller sets its `commands` table.
  [[nodiscard]] TeamRing ring(std::uint32_t index) const;
  [[nodiscard]] const nvme::DmaMapping& mapping() const { return mapped_->mapping; }
  [[nodiscard]] std::uintptr_t kernel_address(std::uintptr_t host_address) const {
    return host_address - address_of(pages_.data()) + address_of(for_kernel_);
  }
  /// Returns a buffer of `sink_bytes` bytes for reads whose data is discarded.
  [[nodiscard]] const std::byte* sink() const { return pages_.data() + Layout::doorbell_bytes; }
  static constexpr std::size_t sink_bytes = max_bytes_per_team_command + 4 * nvme::page_bytes;

  /// Returns the kernel's address of the `EdgeLock` flags, or null unless the kernels must
  /// read-modify-write partial blocks.
  [[nodiscard]] std::uint32_t* edge_flags() const;
  [[nodiscard]] std::uint32_t edge_party() const { return edge_party_->number(); }

  /// Returns the software controller's backing store, or null for a real drive.
  [[nodiscard]] WatchedMedium* medium() const { return medium_.get(); }

  void wake();
  void lend_thread(std::uint32_t ring) {
    if (servers_) servers_->lend_thread(ring);
  }
  /// Deletes the queues. Afterwards, no command of these rings accesses memory.
  void close() noexcept;

 private:
  /// The memory holds the software controller's doorbells, then the sink, and then the rings. The
  /// offsets below are relative to the start of a ring.
  struct Layout {
    static constexpr std::size_t doorbell_bytes =
        round_up(nvme::doorbell_bytes_for(nvme::most_external_queues + 1), 64 * kib);
    static constexpr std::size_t first_ring = doorbell_bytes + sink_bytes;
    Layout(const NvmeDrive* drive, const KernelOptions& options);

    std::uint32_t slots;
    std::uint32_t bounce_bytes;
    std::size_t completions;
    std::size_t lists;
    std::size_t bounce;
    std::size_t ring_bytes;
  };
  struct Mapped {
    Mapped(nvme::Transport& transport, const Pages& pages)
        : mapping(transport.map(pages.data(), pages.size(), Access::read_write)) {}
    nvme::DmaMapping mapping;
  };

  [[nodiscard]] std::size_t rings_that_fit(const KernelOptions& options) const;
  void start_software_controller(StorageState& storage, unsigned ring_count);
  void create_queues(std::size_t wanted);

  NvmeDrive* target_;
  Layout layout_;
  PersistentReservation reservation_;
  Pages pages_;
  Pinning pinning_;
  std::byte* for_kernel_;
  std::shared_ptr<WatchedMedium> medium_;
  std::unique_ptr<NvmeDrive> own_target_;
  std::optional<Mapped> mapped_;
  std::shared_ptr<Pinning> doorbells_;
  std::optional<EdgeParty> edge_party_;
  std::shared_ptr<Pinning> edge_flags_;
  std::vector<std::uint16_t> queues_;
  std::optional<RingServers> servers_;
};

}  // namespace sluice::detail
