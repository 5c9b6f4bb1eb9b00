#pragma once

// The state that the teams of a kernel share. The host initializes it, and reads it back after the
// kernel has ended.
//
// A *ring* is an NVMe queue pair with its bounce buffer. A *round* is the batch of commands that a
// team submits with one doorbell write. An *edge* is a block that a write covers only in part, and
// that therefore needs a read-modify-write.

#include <cstddef>
#include <cstdint>

#include <sluice/kernel/queue_engine.hpp>
#include <sluice/kernel/status.hpp>

namespace sluice::detail {

/// The PRP list for a command of this size has at most 32 entries, which keeps a ring's lists
/// small.
inline constexpr std::uint32_t max_bytes_per_team_command = 128 * 1024;
inline constexpr std::uint32_t list_entries_per_command = 32;
inline constexpr std::uint32_t edge_lock_count = 1021;
/// The number of parties that can write to drives at once: the host, and 15 readers. Each party has
/// one flag in every edge lock.
inline constexpr std::uint32_t edge_parties = 16;

SLUICE_FUNCTION bool has_other_flag(const std::uint32_t* flags, std::uint32_t own) {
  for (std::uint32_t party = 0; party < edge_parties; ++party) {
    if (party != own && load_flag(flags + party)) return true;
  }
  return false;
}

/// A range that has yet to be transferred: its address in memory, its size and its target offset.
struct TeamRange {
  std::byte* memory = nullptr;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
};

/// One command of a round. The NVMe command covers all blocks that the range touches.
struct alignas(32) TeamCommand {
  std::byte* memory;
  std::uint64_t offset;
  std::uint32_t size;
  /// The command's range in the ring's bounce buffer, which directly follows that of the previous
  /// command. The range is empty if the controller accesses `memory` directly.
  std::uint32_t bounce_start;
  std::uint32_t bounce_end;
  /// Zero until the command has completed. If it has failed, the `tail_word` of its completion.
  std::uint32_t completed;
};

/// A number of commands and an amount of bounce memory, packed into one word so that one atomic add
/// claims both. The word does not overflow even if 1024 threads each claim the largest command.
struct Claim {
  std::uint32_t word;

  SLUICE_FUNCTION static Claim of(std::uint32_t commands, std::uint32_t bounce_bytes) {
    return {commands << 20 | bounce_bytes / 512};
  }
  SLUICE_FUNCTION std::uint32_t commands() const { return word >> 20; }
  SLUICE_FUNCTION std::uint32_t bounce_bytes() const { return (word & 0xfffff) * 512; }
};

/// The sum of the claims that a team's threads have made in a round, and the prefix of those claims
/// that fits the ring.
struct RoundClaims {
  Claim asked;
  Claim granted;
  std::uint32_t more_rounds;
};

/// The low bits of a ring's lease word. The upper bits hold the number of the round if the round
/// has been parked, and zero otherwise.
enum LeaseState : std::uint32_t {
  lease_free,
  lease_busy,
  /// A round is in flight, and its team has returned to computing. Any team may finish the round.
  lease_parked,
  lease_closed,
  lease_states,
};

/// One ring. Only the team that holds the ring modifies it, except for `lease` and `open_tickets`.
struct alignas(128) TeamRing {
  nvme::QueuePair pair;
  TeamCommand* commands = nullptr;
  std::byte* bounce = nullptr;
  std::uint64_t* lists = nullptr;

  /// Used only by teams that are not a whole GPU thread block. A block uses shared memory instead.
  RoundClaims claims{};
  /// Increases with each finished round, and with partial completions of a slow round.
  std::uint32_t progress = 0;
  /// The status of the last parked round that failed after another team had taken it over.
  std::uint32_t taken_over_status = 0;
  std::uint32_t reads = 0;
  std::uint32_t status = 0;
  std::uint32_t lease = lease_free;

  std::uint64_t bytes_in_place = 0;
  std::uint64_t bytes_bounced = 0;
  std::uint64_t open_tickets = 0;
};

/// The first failure of the kernels, and the flags that the host reads back.
struct alignas(128) RingFailure {
  /// The status of the first failure. The next three fields describe that failure.
  std::uint32_t status = 0;
  std::uint32_t nvme_status = 0;
  std::uint32_t reads = 0;
  TeamRange range{};
  std::uint32_t controller_lost = 0;
  std::uint32_t writes_were_tried = 0;
};

/// The parameters of a reader, which are constant while a kernel runs. All pointers are addresses
/// that the kernel can use.
struct RingSet {
  TeamRing* rings = nullptr;
  RingFailure* failure = nullptr;

  /// The locks that are held during the read-modify-write of an edge. `edge_locks` excludes the
  /// other threads of this reader. `edge_flags`, in host memory, excludes the other parties. Both
  /// are null if the controller can write part of a block.
  std::uint32_t* edge_locks = nullptr;
  std::uint32_t* edge_flags = nullptr;
  std::uint32_t edge_party = 0;
  std::uint32_t ring_count = 0;
  std::uint32_t bounce_bytes = 0;
  std::uint64_t timeout_nanoseconds = 0;
  /// One delay of 16 bits, in tenths of a second, per value of `Completion::retry_delay()`.
  std::uint64_t retry_delays = 0;

  std::uint64_t target_size = 0;
  std::uint32_t namespace_id = 0;
  std::uint32_t block_shift = 0;
  std::uint32_t largest_command = 0;
  bool can_read = false;
  bool can_write = false;

  std::uintptr_t memory_start = 0;
  std::uint64_t memory_size = 0;
  /// Whether the controller can access the reader's memory directly, through `memory_bus`.
  bool reads_in_place = false;
  bool writes_in_place = false;
  nvme::BusMap memory_bus;
  /// The bus addresses of the bounce buffers and the PRP lists.
  nvme::BusMap own_bus;
  /// The read command that `TeamRound::order_data` sends, whose PRP list is in GPU memory. `blocks`
  /// is zero if no such read is needed.
  struct {
    std::uint32_t blocks = 0;
    std::uint64_t prp1 = 0;
    std::uint64_t prp2 = 0;
  } ordering_read;
  /// Lets a team on the host do the software controller's work, instead of waiting for that work.
  void (*lend_thread)(void* servers, std::uint32_t ring) = nullptr;
  void* servers = nullptr;
  /// The current process generation, and the generation that made the rings. They differ in a
  /// forked child, which must not ring its parent's doorbells.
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
  /// Returns the position of `offset` within its block.
  SLUICE_FUNCTION std::uint32_t lead(std::uint64_t offset) const {
    return static_cast<std::uint32_t>(offset) & (block_size() - 1);
  }
  SLUICE_FUNCTION std::uint32_t blocks_around(std::uint64_t offset, std::uint32_t size) const {
    return (lead(offset) + size + block_size() - 1) >> block_shift;
  }
};

}  // namespace sluice::detail
