#pragma once

// The NVMe queue engine: rings, doorbells, command ids and PRPs. It owns nothing, allocates
// nothing and calls nothing, so the same code runs on a host thread and inside a GPU kernel.
// Section numbers are those of the NVM Express Base Specification 1.4.

#include <cstddef>
#include <cstdint>

#if defined(__CUDACC__) || defined(__HIP__)
#define SLUICE_ENGINE_FUNCTION __host__ __device__ inline
#else
#define SLUICE_ENGINE_FUNCTION inline
#endif

namespace sluice::detail::nvme {

/// The controller's page, whatever the host's is.
inline constexpr std::uint32_t page_bytes = 4096;
inline constexpr std::uint32_t entries_per_list_page = page_bytes / sizeof(std::uint64_t);

/// A submission queue entry (4.2). Like all of NVMe it is little-endian.
struct alignas(64) Submission {
  std::uint8_t opcode = 0;
  std::uint8_t flags = 0;
  std::uint16_t id = 0;
  std::uint32_t namespace_id = 0;
  std::uint64_t reserved = 0;
  std::uint64_t metadata = 0;
  std::uint64_t prp1 = 0;
  std::uint64_t prp2 = 0;
  std::uint32_t dword10 = 0;
  std::uint32_t dword11 = 0;
  std::uint32_t dword12 = 0;
  std::uint32_t dword13 = 0;
  std::uint32_t dword14 = 0;
  std::uint32_t dword15 = 0;
};

/// A completion queue entry (4.6).
struct Completion {
  std::uint32_t result = 0;
  std::uint32_t reserved = 0;
  std::uint32_t queue_and_head = 0;
  /// The command id, the phase tag and the status, which arrive together.
  std::uint32_t tail_word = 0;

  SLUICE_ENGINE_FUNCTION std::uint16_t id() const { return static_cast<std::uint16_t>(tail_word); }
  /// The status code type times 256, plus the status code. Zero is success.
  SLUICE_ENGINE_FUNCTION std::uint16_t status() const { return (tail_word >> 17) & 0x7ff; }
};

static_assert(sizeof(Submission) == 64 && sizeof(Completion) == 16);

enum class IoOpcode : std::uint8_t { flush = 0x00, write = 0x01, read = 0x02 };

/// Orders all earlier accesses to rings, lists and data before the doorbell that announces them.
SLUICE_ENGINE_FUNCTION void store_release(std::uint32_t* word, std::uint32_t value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  __threadfence_system();
  *static_cast<volatile std::uint32_t*>(word) = value;
#else
#if defined(__aarch64__)
  asm volatile("dmb osh" ::: "memory");  // a release store orders for other CPUs only
#endif
  __atomic_store_n(static_cast<volatile std::uint32_t*>(word), value, __ATOMIC_RELEASE);
#endif
}

/// Orders a look at the phase tag before all later loads of the entry and of the data.
SLUICE_ENGINE_FUNCTION std::uint32_t load_acquire(const std::uint32_t* word) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  const std::uint32_t value = *static_cast<const volatile std::uint32_t*>(word);
  __threadfence_system();
#else
  const std::uint32_t value = __atomic_load_n(word, __ATOMIC_ACQUIRE);
#if defined(__aarch64__)
  asm volatile("dmb oshld" ::: "memory");
#endif
#endif
  return value;
}

/// Where a queue pair lives. The completion ring starts out zeroed.
struct QueueMemory {
  Submission* submissions = nullptr;
  Completion* completions = nullptr;
  std::uint32_t* submission_doorbell = nullptr;
  std::uint32_t* completion_doorbell = nullptr;
  /// `slots` words of the owner's own, for the command ids.
  std::uint32_t* id_links = nullptr;
  /// From 2 to 65535.
  std::uint32_t slots = 0;
};

/// One submission ring with its completion ring. It has one owner at a time, who calls `prepare`
/// for each command, `ring` once for all of them, and then `reap`.
class QueuePair {
 public:
  enum class Reaped { nothing, completion, unknown_id };

  SLUICE_ENGINE_FUNCTION explicit QueuePair(const QueueMemory& memory) : memory_(memory) {
    for (std::uint32_t id = 0; id < memory.slots; ++id) memory.id_links[id] = id + 1;
  }

  /// N slots hold N - 1 commands (4.1.2). With no more ids than that, neither ring can overrun.
  SLUICE_ENGINE_FUNCTION std::uint32_t capacity() const { return memory_.slots - 1; }
  SLUICE_ENGINE_FUNCTION std::uint32_t in_flight() const { return in_flight_; }
  SLUICE_ENGINE_FUNCTION bool is_full() const { return in_flight_ == capacity(); }

  /// The next entry, cleared and with a free id below `capacity()`. The ring must not be full.
  SLUICE_ENGINE_FUNCTION Submission& prepare(std::uint8_t opcode, std::uint32_t namespace_id) {
    const std::uint32_t id = free_id_;
    free_id_ = memory_.id_links[id];
    memory_.id_links[id] = id_in_use;
    ++in_flight_;
    Submission& entry = memory_.submissions[tail_];
    tail_ = tail_ + 1 == memory_.slots ? 0 : tail_ + 1;
    entry = {opcode, 0, static_cast<std::uint16_t>(id), namespace_id};
    return entry;
  }

  /// Announces what has been reaped and prepared since the last call, with one write for each.
  SLUICE_ENGINE_FUNCTION void ring() {
    if (announced_head_ != head_)
      store_release(memory_.completion_doorbell, announced_head_ = head_);
    if (announced_tail_ != tail_)
      store_release(memory_.submission_doorbell, announced_tail_ = tail_);
  }

  /// Takes the next completion, if the controller has posted one, and frees its id.
  SLUICE_ENGINE_FUNCTION Reaped reap(Completion& completion) {
    const Completion& entry = memory_.completions[head_];
    completion.tail_word = load_acquire(&entry.tail_word);
    if (((completion.tail_word >> 16) & 1) != phase_) return Reaped::nothing;
    completion.result = entry.result;
    const std::uint32_t id = completion.id();
    if (id >= capacity() || memory_.id_links[id] != id_in_use) return Reaped::unknown_id;
    memory_.id_links[id] = free_id_;
    free_id_ = id;
    --in_flight_;
    if (++head_ == memory_.slots) {
      head_ = 0;
      phase_ ^= 1;
    }
    return Reaped::completion;
  }

  /// Runs `work` on a copy and keeps the outcome. Through a batch the copy stays in registers,
  /// where this object would be read again after every store to a ring.
  template <class Work>
  SLUICE_ENGINE_FUNCTION void batch(const Work& work) {
    QueuePair copy = *this;
    work(copy);
    *this = copy;
  }

 private:
  /// A free id links to the next free one.
  static constexpr std::uint32_t id_in_use = 0xffffffff;

  QueueMemory memory_;
  std::uint32_t tail_ = 0;
  std::uint32_t head_ = 0;
  std::uint32_t announced_tail_ = 0;
  std::uint32_t announced_head_ = 0;
  std::uint32_t phase_ = 1;
  std::uint32_t free_id_ = 0;
  std::uint32_t in_flight_ = 0;
};

/// How much of `size` the next command takes. `largest` is a multiple of the block size.
SLUICE_ENGINE_FUNCTION std::uint32_t next_transfer(std::uint64_t size, std::uint32_t largest) {
  return size < largest ? static_cast<std::uint32_t>(size) : largest;
}

/// For a read or a write of 1 to 65536 blocks.
SLUICE_ENGINE_FUNCTION void set_blocks(Submission& entry, std::uint64_t first,
                                       std::uint32_t count) {
  entry.dword10 = static_cast<std::uint32_t>(first);
  entry.dword11 = static_cast<std::uint32_t>(first >> 32);
  entry.dword12 = count - 1;
}

/// The list pages that a transfer of `size` bytes can need, however it is aligned.
SLUICE_ENGINE_FUNCTION std::uint32_t list_pages_for(std::uint32_t size) {
  const std::uint32_t entries = (size + page_bytes - 1) / page_bytes;
  return entries < 2 ? 0 : (entries - 2) / (entries_per_list_page - 1) + 1;
}

/// Describes `size` bytes at `data`, a multiple of 4 (4.3). `data_bus` and `list_bus` give the bus
/// address of a byte, and `list` is `list_pages_for(size)` whole pages that stay as they are until
/// the command completes.
template <class DataBus, class ListBus>
SLUICE_ENGINE_FUNCTION void set_prps(Submission& entry, std::uintptr_t data, std::uint32_t size,
                                     const DataBus& data_bus, std::uint64_t* list,
                                     const ListBus& list_bus) {
  entry.prp1 = data_bus(data);
  std::uintptr_t page = data - data % page_bytes + page_bytes;
  const std::uintptr_t end = data + size;
  if (end <= page) return;
  if (end - page <= page_bytes) {
    entry.prp2 = data_bus(page);
    return;
  }
  entry.prp2 = list_bus(reinterpret_cast<std::uintptr_t>(list));
  for (std::uint32_t slot = 0; page < end; ++slot, page += page_bytes) {
    // The last slot of a list page is a link only if more than one data page remains.
    if ((slot + 1) % entries_per_list_page == 0 && end - page > page_bytes) {
      list[slot] = list_bus(reinterpret_cast<std::uintptr_t>(list + slot + 1));
      ++slot;
    }
    list[slot] = data_bus(page);
  }
}

}  // namespace sluice::detail::nvme
