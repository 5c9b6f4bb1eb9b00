#pragma once

// An NVMe controller in software. It is written from the specification and uses none of the
// engine's structures or helpers, so that the two can disagree.

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/cpu_cache.hpp"
#include "memory/fault_guard.hpp"
#include "nvme/software/pacer.hpp"
#include "nvme/transport.hpp"

namespace sluice::detail::nvme {

/// The backing store of a namespace. `read`, `write` and `flush` return 0 or an errno.
class Medium {
 public:
  virtual ~Medium() = default;
  /// The size is fixed, and need not be whole blocks. The rest of the last block reads as zeros and
  /// ignores writes.
  [[nodiscard]] virtual std::uint64_t size() const = 0;
  virtual int read(std::byte* to, std::size_t size, std::uint64_t offset) = 0;
  virtual int write(const std::byte* from, std::size_t size, std::uint64_t offset) = 0;
  virtual int flush() = 0;
  /// A range of the medium that can be read with plain loads. `data` corresponds to
  /// `extent.offset`.
  struct Mapping {
    const std::byte* data = nullptr;
    Extent extent;
    /// Tells after a copy whether the loads have read the medium's real bytes.
    const FaultGuard* guard = nullptr;
  };
  /// May change only while no command is in flight.
  Mapping mapping;
  std::size_t largest_mapped_read = ~std::size_t{0};
  /// Disables the mapping. Unlike `mapping`, this flag may change at any time.
  std::atomic<bool> is_mapping_disabled = false;
};

struct SoftwareNamespace {
  std::shared_ptr<Medium> medium;
  std::uint32_t id = 1;
  std::uint32_t block_size = 512;
  std::uint16_t metadata_bytes = 0;
};

inline constexpr std::uint32_t usual_doorbell_stride_power = 4;

constexpr std::size_t doorbell_bytes_for(std::uint32_t io_queues,
                                         std::uint32_t stride_power = usual_doorbell_stride_power) {
  return 2 * sizeof(std::uint32_t) * (io_queues + 1) << stride_power;
}

struct SoftwareSettings {
  std::vector<SoftwareNamespace> namespaces{};
  std::uint32_t queue_entries = 8192;
  std::uint32_t io_queues = 256;
  /// DSTRD. The default gives each doorbell a cache line of its own.
  std::uint32_t doorbell_stride_power = usual_doorbell_stride_power;
  /// MDTS: the largest transfer is 2^transfer_limit_power pages, and 0 means no limit.
  std::uint8_t transfer_limit_power = 8;
  /// Whether data pages get bus addresses that are not consecutive.
  bool scatters_pages = false;
  /// Enables the vendor-specific command 0x81, a Write that stores only a part of its data. Dword
  /// 14 is the part's offset, and dword 15 is its size. Rewriting a whole block would undo
  /// concurrent writes to the same file.
  bool writes_parts_of_blocks = false;
  /// The bandwidth limit, which emulates a slower drive, or 0 for no limit.
  std::uint64_t bytes_per_second = 0;
  /// Zeroed memory of `doorbell_bytes()` bytes for the doorbells, if a GPU must access them.
  std::byte* doorbell_memory = nullptr;

  [[nodiscard]] std::size_t doorbell_bytes() const {
    return doorbell_bytes_for(io_queues, doorbell_stride_power);
  }
};

class SoftwareController : public Transport {
 public:
  explicit SoftwareController(SoftwareSettings settings);

  [[nodiscard]] bool scatters_pages() const { return settings_.scatters_pages; }
  [[nodiscard]] bool writes_parts_of_blocks() const { return settings_.writes_parts_of_blocks; }
  /// Returns the number of commands served from I/O queues. Call it only while no I/O queue is in
  /// use.
  [[nodiscard]] std::uint64_t io_commands_served() const;

  std::uint32_t read_register(std::size_t offset) override;
  void write_register(std::size_t offset, std::uint32_t value) override;
  std::span<std::uint32_t> doorbells() override { return doorbells_; }
  DmaMapping map_contiguous(std::byte* memory, std::size_t size) override;
  DmaMapping map(const std::byte* memory, std::size_t size, Access access) override;
  void lend_thread(std::uint16_t queue) override { (void)SoftwareController::try_serve(queue); }
  /// Serves all commands that the queue's doorbell has announced, unless another thread is doing
  /// so. Returns whether it served any command.
  virtual bool try_serve(std::uint16_t queue);
  /// A cheap test for pending commands, for a thread that polls many queues.
  [[nodiscard]] virtual bool seems_to_have_work(std::uint16_t queue) {
    const Rings& rings = queues_[queue];
    return load_relaxed(&doorbell(queue, false)) !=
           rings.taken_up_to.load(std::memory_order_relaxed);
  }
  void stop_dma() noexcept override { disable(); }

  [[nodiscard]] static std::byte* memory_at(std::uint64_t bus_address);

 private:
  /// A command is read as sixteen dwords, in place in its ring, where the host wrote it as other
  /// types.
  using Dword [[gnu::may_alias]] = std::uint32_t;
  using Dwords = const Dword*;
  struct Result {
    std::uint32_t status = 0;
    std::uint32_t result = 0;
  };
  /// Caches the namespace lookup across consecutive I/O commands.
  struct LastNamespace {
    const SoftwareNamespace* space = nullptr;
    /// The initial value matches no 32-bit id.
    std::uint64_t id = ~std::uint64_t{0};
  };
  struct Ring {
    std::uint32_t* memory = nullptr;
    std::uint32_t entries = 0;
    std::uint32_t position = 0;
  };
  /// A queue pair. Each submission queue posts to the completion queue with the same id.
  struct alignas(64) Rings {
    Ring submissions;
    Ring completions;
    std::uint32_t phase = 1;
    std::uint64_t served = 0;
    Pacer::RingState pacing;
    std::atomic<bool> being_served = false;
    /// The doorbell value up to which a thread has served commands, or is serving them.
    alignas(64) std::atomic<std::uint32_t> taken_up_to = 0;
  };

  // Registers and rings: software_controller.cpp.
  [[nodiscard]] std::uint32_t& doorbell(std::size_t queue, bool completion) {
    return doorbells_[(2 * queue + (completion ? 1 : 0)) << settings_.doorbell_stride_power];
  }
  void configure(std::uint32_t value);
  void disable() noexcept;
  template <bool is_paced, bool looks_ahead>
  void serve(std::uint16_t queue, Rings& rings);
  Result execute(std::uint16_t queue, Dwords command, LastNamespace& last);

  // Admin commands: software_admin.cpp.
  Result run_admin(Dwords command);
  Result identify(Dwords command);
  Result create_queue(Dwords command, bool completion);
  Result delete_queue(Dwords command, bool completion);

  // Data: software_data.cpp.
  [[nodiscard]] const SoftwareNamespace* find_namespace(std::uint32_t id) const {
    for (const SoftwareNamespace& candidate : settings_.namespaces) {
      if (candidate.id == id) return &candidate;
    }
    return nullptr;
  }
  void prefetch_data(Dwords command, std::size_t most = range_start_bytes) const;
  [[nodiscard]] std::size_t bytes_of(Dwords command) const;
  std::uint32_t flush_all();
  std::uint32_t transfer(Dwords command, const SoftwareNamespace& space);
  std::uint32_t deliver(Dwords command, std::span<const std::byte> data);
  template <class Visit>
  static std::uint32_t walk_prps(Dwords command, std::size_t size, const Visit& visit);

  SoftwareSettings settings_;
  Pacer pacer_;
  /// The first 0x38 bytes of the register space, as they were last written.
  std::array<std::atomic<std::uint32_t>, 14> registers_{};
  /// The doorbells have whole pages, as on a real drive, so that pinning them pins no other data.
  std::optional<Pages> doorbell_memory_;
  std::span<std::uint32_t> doorbells_;
  std::vector<Rings> queues_;
  std::atomic<bool> enabled_ = false;
  std::atomic<bool> broken_ = false;
  /// A flush has work to do only if these two counters differ.
  alignas(64) std::atomic<std::uint64_t> writes_done_ = 0;
  std::atomic<std::uint64_t> writes_flushed_ = 0;
};

}  // namespace sluice::detail::nvme
