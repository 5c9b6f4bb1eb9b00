#pragma once

// What the teams of a kernel share. The host lays it out, and reads it when the kernel has ended.

#include <cstddef>
#include <cstdint>

#include <sluice/kernel/queue_engine.hpp>
#include <sluice/kernel/status.hpp>

namespace sluice::detail {

/// A PRP list for this much has at most 32 entries, so the lists of a ring are small.
inline constexpr std::uint32_t most_bytes_per_team_command = 128 * 1024;
inline constexpr std::uint32_t list_entries_per_command = 32;
inline constexpr std::uint32_t edge_lock_count = 1021;
/// The host, and the readers that may write to drives. Each has a flag in every edge lock.
inline constexpr std::uint32_t edge_parties = 16;

SLUICE_FUNCTION bool has_other_flag(const std::uint32_t* flags, std::uint32_t own) {
  for (std::uint32_t party = 0; party < edge_parties; ++party) {
    if (party != own && load_flag(flags + party)) return true;
  }
  return false;
}

/// Bytes that are still to move, in memory and on the target.
struct TeamRange {
  std::byte* memory = nullptr;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
};

/// One command of a round. It covers the whole blocks around its range.
struct alignas(32) TeamCommand {
  std::byte* memory;
  std::uint64_t offset;
  std::uint32_t size;
  /// Its share of the ring's bounce memory, which follows that of the command before it. Empty if
  /// the controller works on `memory` itself.
  std::uint32_t bounce_start;
  std::uint32_t bounce_end;
  /// Zero until it has completed. If it has failed, that completion's `tail_word`.
  std::uint32_t completed;
};

/// How many commands, and how much bounce memory, in one word for one atomic. It holds the largest
/// command from each of 1024 threads.
struct Claim {
  std::uint32_t word;

  SLUICE_FUNCTION static Claim of(std::uint32_t commands, std::uint32_t bounce_bytes) {
    return {commands << 20 | bounce_bytes / 512};
  }
  SLUICE_FUNCTION std::uint32_t commands() const { return word >> 20; }
  SLUICE_FUNCTION std::uint32_t bounce_bytes() const { return (word & 0xfffff) * 512; }
};

/// What a team's threads have asked of a round, and the first part of that, which fits.
struct RoundTally {
  Claim asked;
  Claim granted;
  std::uint32_t more_rounds;
};

/// The low bits of a ring's lease word. Above them is the number of a round that has been parked,
/// and otherwise nothing.
enum LeaseState : std::uint32_t {
  lease_free,
  lease_busy,
  /// A round is in flight, and its team has gone off to compute. Any team may finish it.
  lease_parked,
  lease_closed,
  lease_states,
};

/// All but the lease, and the count of tickets, is changed only by the team that has the ring.
struct alignas(128) TeamRing {
  nvme::QueuePair pair;
  TeamCommand* commands = nullptr;
  std::byte* bounce = nullptr;
  std::uint64_t* lists = nullptr;

  /// For a team that is no block of a GPU.
  RoundTally tally{};
  /// Grows with every round that ends, and while a slow one gets on.
  std::uint32_t progress = 0;
  /// The last failure of a parked round that another team finished, whichever round that was.
  std::uint32_t taken_over_status = 0;
  std::uint32_t reads = 0;
  std::uint32_t status = 0;
  std::uint32_t lease = lease_free;

  std::uint64_t bytes_in_place = 0;
  std::uint64_t bytes_bounced = 0;
  std::uint64_t open_tickets = 0;
};

struct alignas(128) RingFailure {
  /// Of the first failure, which the next three describe.
  std::uint32_t status = 0;
  std::uint32_t nvme_status = 0;
  std::uint32_t reads = 0;
  TeamRange range{};
  std::uint32_t controller_lost = 0;
  std::uint32_t writes_were_tried = 0;
};

/// Constant while a kernel runs. Pointers are the kernel's.
struct RingSet {
  TeamRing* rings = nullptr;
  RingFailure* failure = nullptr;
  /// Held while a block that a write covers only partly is read, changed and written. They keep
  /// this reader's threads apart, and the flags, in host memory, keep those from all other parties.
  /// Both are null if the controller can write a part of a block.
  std::uint32_t* edge_locks = nullptr;
  std::uint32_t* edge_flags = nullptr;
  std::uint32_t edge_party = 0;
  std::uint32_t ring_count = 0;
  std::uint32_t bounce_bytes = 0;
  std::uint64_t timeout_nanoseconds = 0;
  /// In tenths of a second, 16 bits for each `retry_delay()` that a completion can have.
  std::uint64_t retry_delays = 0;

  std::uint64_t target_size = 0;
  std::uint32_t namespace_id = 0;
  std::uint32_t block_shift = 0;
  std::uint32_t largest_command = 0;
  bool can_read = false;
  bool can_write = false;

  std::uintptr_t memory_start = 0;
  std::uint64_t memory_size = 0;
  /// Whether the controller reaches that memory, through `memory_bus`.
  bool reads_in_place = false;
  bool writes_in_place = false;
  nvme::BusMap memory_bus;
  /// For bounce memory and PRP lists.
  nvme::BusMap own_bus;
  /// A read whose PRP list lies in the GPU's memory, or no blocks if none is needed.
  struct {
    std::uint32_t blocks = 0;
    std::uint64_t prp1 = 0;
    std::uint64_t prp2 = 0;
  } ordering_read;
  /// Lets a team on the host do the software controller's work, instead of waiting for it.
  void (*lend_thread)(void* servers, std::uint32_t ring) = nullptr;
  void* servers = nullptr;
  /// They differ in a forked child, which must not ring its parent's doorbells.
  unsigned (*generation_now)() = nullptr;
  unsigned generation = 0;

  SLUICE_FUNCTION bool is_inherited() const {
#if SLUICE_ON_DEVICE
    return false;
#else
    return generation_now() != generation;
#endif
  }
  SLUICE_FUNCTION std::uint64_t nanoseconds_before_retry(const nvme::Completion& failed) const {
    return (retry_delays >> 16 * failed.retry_delay() & 0xffff) * 100'000'000;
  }
  SLUICE_FUNCTION bool rewrites_edges() const { return edge_locks != nullptr; }
  SLUICE_FUNCTION std::uint32_t block_size() const { return 1U << block_shift; }
  /// How far into its block an offset is.
  SLUICE_FUNCTION std::uint32_t lead(std::uint64_t offset) const {
    return static_cast<std::uint32_t>(offset) & (block_size() - 1);
  }
  SLUICE_FUNCTION std::uint32_t blocks_around(std::uint64_t offset, std::uint32_t size) const {
    return (lead(offset) + size + block_size() - 1) >> block_shift;
  }
};

}  // namespace sluice::detail
