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

/// Queue pairs that a kernel drives, with their bounce memory, all in host memory that both the
/// kernel and the controller reach. The controller is the target's own if that is a drive, and
/// otherwise a software one in front of its file or its members.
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
  /// With the kernel's addresses, and no commands yet.
  [[nodiscard]] TeamRing ring(std::uint32_t index) const;
  [[nodiscard]] const nvme::DmaMapping& mapping() const { return mapped_->mapping; }
  [[nodiscard]] std::uintptr_t kernel_address(std::uintptr_t host_address) const {
    return host_address - address_of(pages_.data()) + address_of(for_kernel_);
  }
  /// `sink_bytes` that reads may overwrite, for no one to look at.
  [[nodiscard]] const std::byte* sink() const { return pages_.data() + Layout::doorbell_bytes; }
  static constexpr std::size_t sink_bytes = most_bytes_per_team_command + 4 * nvme::page_bytes;

  /// With the kernel's address. Null unless the kernels have to rewrite partial blocks.
  [[nodiscard]] std::uint32_t* edge_flags() const;
  [[nodiscard]] std::uint32_t edge_party() const { return edge_party_->number(); }

  /// What the software controller works on; null for a drive.
  [[nodiscard]] WatchedMedium* medium() const { return medium_.get(); }

  void wake();
  void lend_thread(std::uint32_t ring) {
    if (servers_) servers_->lend_thread(ring);
  }
  /// When this returns, no command of these rings touches memory.
  void close() noexcept;

 private:
  /// The software controller's doorbells, the sink, and then these parts for each ring.
  struct Layout {
    static constexpr std::size_t doorbell_bytes =
        round_up(nvme::doorbell_bytes_for(nvme::most_given_queues + 1), 64 * kib);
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
  LastingAllowance allowance_;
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
