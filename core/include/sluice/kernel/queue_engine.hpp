#pragma once

// The NVMe queue engine: rings, doorbells, command ids and PRPs. It owns nothing, allocates
// nothing and calls nothing, so the same code runs on a host thread and inside a GPU kernel.
// Section numbers are those of the NVM Express Base Specification 1.4.

#include <cstddef>
#include <cstdint>

#include <sluice/kernel/primitives.hpp>

namespace sluice::detail::nvme {

/// The controller's memory page size, which is independent of the host's.
inline constexpr std::uint32_t page_bytes = 4096;
inline constexpr std::uint32_t entries_per_list_page = page_bytes / sizeof(std::uint64_t);
/// The number of times that a failed command is sent again. Linux uses the same number.
inline constexpr unsigned max_retries = 5;

/// A submission queue entry (4.2). Like all NVMe structures, it is little-endian.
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

  SLUICE_FUNCTION std::uint16_t id() const { return static_cast<std::uint16_t>(tail_word); }
  /// The status code type times 256, plus the status code. Zero is success.
  SLUICE_FUNCTION std::uint16_t status() const { return (tail_word >> 17) & 0x7ff; }
  /// Whether the command has failed with the Do Not Retry bit clear.
  SLUICE_FUNCTION bool is_retryable() const { return status() != 0 && tail_word >> 31 == 0; }
  /// The Command Retry Delay field: which of the controller's three delays must precede a retry, or
  /// zero for none.
  SLUICE_FUNCTION std::uint32_t retry_delay() const { return tail_word >> 28 & 3; }
};

static_assert(sizeof(Submission) == 64 && sizeof(Completion) == 16);

/// `write_part` is a vendor-specific command that only Sluice's software controller implements.
enum class IoOpcode : std::uint8_t { flush = 0x00, write = 0x01, read = 0x02, write_part = 0x81 };

/// Translates the virtual addresses of a mapped range of memory to bus addresses.
struct BusMap {
  /// The virtual address of the first page.
  std::uintptr_t start = 0;
  std::uint64_t bus_start = 0;
  /// One bus address per page, or null if the pages are contiguous from `bus_start`.
  const std::uint64_t* pages = nullptr;

  SLUICE_FUNCTION std::uint64_t operator()(std::uintptr_t address) const {
    const std::uint64_t within = address - start;
    return pages == nullptr ? bus_start + within : pages[within / page_bytes] + within % page_bytes;
  }
};

/// The memory of a queue pair. The completion ring must start out zeroed.
struct QueueMemory {
  Submission* submissions = nullptr;
  Completion* completions = nullptr;
  std::uint32_t* submission_doorbell = nullptr;
  std::uint32_t* completion_doorbell = nullptr;
  /// A free list of command ids, of `slots` words, which only the owner accesses. Null if the queue
  /// pair is used only in rounds.
  std::uint32_t* id_links = nullptr;
  /// The number of entries in each ring, from 2 to 65535.
  std::uint32_t slots = 0;
};

/// A submission ring and its completion ring, with one owner at a time. A host thread calls
/// `prepare` for each command, `ring` once for all of them, and then `reap`. A team works in rounds
/// instead.
class QueuePair {
 public:
  enum class Reaped { nothing, completion, unknown_id };

  SLUICE_FUNCTION explicit QueuePair(const QueueMemory& memory) : memory_(memory) {
    if (memory.id_links == nullptr) return;
    for (std::uint32_t id = 0; id < memory.slots; ++id) memory.id_links[id] = id + 1;
  }

  /// N slots hold N - 1 commands (4.1.2). With no more ids than that, neither ring can overrun.
  SLUICE_FUNCTION std::uint32_t capacity() const { return memory_.slots - 1; }
  SLUICE_FUNCTION std::uint32_t in_flight() const { return in_flight_; }
  SLUICE_FUNCTION bool is_full() const { return in_flight_ == capacity(); }

  /// Returns the next entry, cleared and with a free id below `capacity()`. The ring must not be
  /// full.
  SLUICE_FUNCTION Submission& prepare(std::uint8_t opcode, std::uint32_t namespace_id) {
    const std::uint32_t id = free_id_;
    free_id_ = memory_.id_links[id];
    memory_.id_links[id] = id_in_use;
    ++in_flight_;
    Submission& entry = memory_.submissions[tail_];
    tail_ = tail_ + 1 == memory_.slots ? 0 : tail_ + 1;
#if SLUICE_ON_DEVICE
    entry = {opcode, 0, static_cast<std::uint16_t>(id), namespace_id};
#else
    // On the host, the command rate is limited by stores. This takes four, where storing field by
    // field takes seven.
    using Quarter [[gnu::vector_size(16), gnu::may_alias]] = std::uint64_t;
    auto* quarters = reinterpret_cast<Quarter*>(&entry);
    quarters[0] = Quarter{opcode | id << 16 | std::uint64_t{namespace_id} << 32, 0};
    quarters[1] = quarters[2] = quarters[3] = Quarter{};
#endif
    return entry;
  }

  /// Tells the controller what has been reaped and prepared since the last call, with at most one
  /// write per doorbell.
  SLUICE_FUNCTION void ring() {
    // Release: the entries, their lists and their data come before the doorbell.
    if (announced_head_ != head_)
      store_release(memory_.completion_doorbell, announced_head_ = head_);
    if (announced_tail_ != tail_)
      store_release(memory_.submission_doorbell, announced_tail_ = tail_);
  }

  /// Takes the next completion, if the controller has posted one, and frees its id.
  SLUICE_FUNCTION Reaped reap(Completion& completion) {
    const Completion& entry = memory_.completions[head_];
    // Acquire: the phase tag comes before the rest of the entry, and before the data.
    completion.tail_word = load_acquire(&entry.tail_word);
    if (((completion.tail_word ^ phase_) & phase_bit) != 0) return Reaped::nothing;
    completion.result = entry.result;
    const std::uint32_t id = completion.id();
    if (id >= capacity() || memory_.id_links[id] != id_in_use) return Reaped::unknown_id;
    memory_.id_links[id] = free_id_;
    free_id_ = id;
    --in_flight_;
    if (++head_ == memory_.slots) [[unlikely]] {
      head_ = 0;
      phase_ ^= phase_bit;
    }
    return Reaped::completion;
  }

  // A round starts and ends with nothing in flight, so its command ids count from 0, and many
  // threads can write and poll its entries at once. One thread calls `start_round` and `end_round`.

  SLUICE_FUNCTION Submission& round_entry(std::uint32_t index) const {
    return memory_.submissions[wrap(tail_ + index)];
  }

  SLUICE_FUNCTION void start_round(std::uint32_t count) {
    in_flight_ = count;
    tail_ = wrap(tail_ + count);
    // Release: the entries, their lists and their data come before the doorbell.
    store_release(memory_.submission_doorbell, tail_);
    // The previous round's completion slots are returned only now, so that the release above did
    // not have to wait for this store.
    if (announced_head_ != head_)
      store_relaxed(memory_.completion_doorbell, announced_head_ = head_);
  }

  /// Whether the round's completion number `index` has been posted.
  SLUICE_FUNCTION bool peek(std::uint32_t index, Completion& completion) const {
    // Acquire: the phase tag comes before the data.
    completion.tail_word = load_acquire(&memory_.completions[wrap(head_ + index)].tail_word);
    return (completion.tail_word & phase_bit) ==
           (head_ + index < memory_.slots ? phase_ : phase_ ^ phase_bit);
  }

  SLUICE_FUNCTION void end_round() {
    if (head_ + in_flight_ >= memory_.slots) phase_ ^= phase_bit;
    head_ = tail_;
    in_flight_ = 0;
  }

  /// Runs `work` on a local copy of this object, and then stores the copy's state. The copy can
  /// stay in registers, whereas the compiler would reload this object after every store to a ring.
  template <class Work>
  SLUICE_FUNCTION void batch(const Work& work) {
    QueuePair copy = *this;
    work(copy);
    // Field by field, because a wide copy would stall on the narrow stores that precede it.
    tail_ = copy.tail_;
    head_ = copy.head_;
    announced_tail_ = copy.announced_tail_;
    announced_head_ = copy.announced_head_;
    phase_ = copy.phase_;
    free_id_ = copy.free_id_;
    in_flight_ = copy.in_flight_;
  }

 private:
  /// The phase tag in a completion's `tail_word`.
  static constexpr std::uint32_t phase_bit = 1U << 16;
  /// The value in `id_links` of an id that is in flight. A free id holds the next free id instead.
  static constexpr std::uint32_t id_in_use = 0xffffffff;

  SLUICE_FUNCTION std::uint32_t wrap(std::uint32_t slot) const {
    return slot < memory_.slots ? slot : slot - memory_.slots;
  }

  QueueMemory memory_;
  std::uint32_t tail_ = 0;
  std::uint32_t head_ = 0;
  std::uint32_t announced_tail_ = 0;
  std::uint32_t announced_head_ = 0;
  std::uint32_t phase_ = phase_bit;
  std::uint32_t free_id_ = 0;
  std::uint32_t in_flight_ = 0;
};

/// Returns how many of `size` bytes the next command transfers. `largest` is a multiple of the
/// block size.
SLUICE_FUNCTION std::uint32_t next_transfer(std::uint64_t size, std::uint32_t largest) {
  return size < largest ? static_cast<std::uint32_t>(size) : largest;
}

/// Sets the block range of a read or a write. `count` is from 1 to 65536.
SLUICE_FUNCTION void set_blocks(Submission& entry, std::uint64_t first, std::uint32_t count) {
  entry.dword10 = static_cast<std::uint32_t>(first);
  entry.dword11 = static_cast<std::uint32_t>(first >> 32);
  entry.dword12 = count - 1;
}

/// Turns a write of one block into a write of `size` bytes of that block, starting at byte `first`.
SLUICE_FUNCTION void set_part(Submission& entry, std::uint32_t first, std::uint32_t size) {
  entry.opcode = static_cast<std::uint8_t>(IoOpcode::write_part);
  entry.dword14 = first;
  entry.dword15 = size;
}

/// Returns the most PRP list pages that a transfer of `size` bytes can need, at any alignment.
SLUICE_FUNCTION std::uint32_t list_pages_for(std::uint32_t size) {
  const std::uint32_t entries = (size + page_bytes - 1) / page_bytes;
  return entries < 2 ? 0 : (entries - 2) / (entries_per_list_page - 1) + 1;
}

/// Sets the PRPs for `size` bytes at the address `data`, which must be a multiple of 4 (4.3).
/// `data_bus` and `list_bus` translate addresses to bus addresses. `list` points to
/// `list_pages_for(size)` whole pages, which must stay unchanged until the command completes.
template <class DataBus, class ListBus>
SLUICE_FUNCTION void set_prps(Submission& entry, std::uintptr_t data, std::uint32_t size,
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
