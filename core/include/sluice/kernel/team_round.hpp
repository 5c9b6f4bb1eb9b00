#pragma once

// One round of a team on a ring that it has leased. Each thread claims at most one command, the
// team writes the submission entries, one thread rings the doorbell, and the team collects the
// data.
//
// A `Team` has `rank()`, `size()`, `barrier()` and `share(word)`. The last is a barrier that also
// broadcasts the word of rank 0. On a GPU, a team is a whole thread block, unless it defines
// `is_part_of_a_block`. All threads of the team call each function, unless its comment says "For
// one thread".

#include <sluice/kernel/bounce_copy.hpp>
#include <sluice/kernel/watchdog.hpp>

namespace sluice::detail {

template <class Team>
class TeamRound {
 public:
  SLUICE_FUNCTION TeamRound(const Team& team, const RingSet& set, TeamRing& ring)
      : team_(team), set_(set), ring_(ring) {}

  /// For one thread. Records a failure, which the team sees in `status()` after the next barrier.
  SLUICE_FUNCTION void fail(KernelStatus status, bool reads, TeamRange range,
                            std::uint32_t nvme_status = 0) const {
    compare_exchange(&ring_.status, 0, static_cast<std::uint32_t>(status));
    record_failure(set_, status, reads, range, nvme_status);
  }

  SLUICE_FUNCTION static void record_failure(const RingSet& set, KernelStatus status, bool reads,
                                             TeamRange range, std::uint32_t nvme_status = 0) {
    RingFailure& failure = *set.failure;
    if (status == KernelStatus::controller_lost) store_relaxed(&failure.controller_lost, 1);
    if (compare_exchange(&failure.status, 0, static_cast<std::uint32_t>(status)) != 0) return;
    failure.nvme_status = nvme_status;
    failure.reads = reads;
    failure.range = range;
  }

  SLUICE_FUNCTION KernelStatus status() const {
    return static_cast<KernelStatus>(load_relaxed<Scope::team>(&ring_.status));
  }
  /// Whether some thread has bytes left that did not fit into this round.
  SLUICE_FUNCTION bool has_more() const {
    return load_relaxed<Scope::team>(&claims().more_rounds) != 0;
  }

  /// Claims one command for the start of each thread's `rest`, as far as the round has room. Edges
  /// need a read-modify-write, so they go into separate rounds, which are claimed with `edges`.
  SLUICE_FUNCTION Claim claim(TeamRange& rest, bool reads, bool edges) const {
    if (rest.size > 0) {
      const Step step = next_step(rest, reads);
      const bool is_edge = !reads && step.partial && set_.rewrites_edges();
      if (edges ? is_edge && try_lock(rest.offset) : !is_edge) {
        if (!take(rest, step) && edges) unlock(rest.offset);
      }
      if (rest.size > 0 && !edges) store_relaxed(&claims().more_rounds, 1);
    }
    team_.barrier();
    return granted();
  }

  /// Submits the claimed commands. There must be at least one.
  SLUICE_FUNCTION void start(Claim round, bool reads) const {
    if (!reads) copy_bounced(team_, set_, {ring_.commands, ring_.bounce, round}, false);
    write_entries(round.commands(), reads);
    team_.barrier();
    if (is_leader()) {
      ring_.reads = reads;
      ring_.pair.start_round(round.commands());
    }
  }

  /// Waits for the round, and copies the data of bounced reads into the tiles.
  SLUICE_FUNCTION KernelStatus finish(Claim round, bool reads) const {
    // Loaded before the wait, because the acquire load of a completion invalidates a GPU's L1
    // cache.
    const BouncedRound data{ring_.commands, ring_.bounce, round};
    KernelStatus outcome = await(round.commands());
    if (outcome == KernelStatus::ok && reads && set_.ordering_read.blocks != 0)
      outcome = order_data();
    if (is_leader()) fetch_add(&ring_.progress, 1);
    if (outcome != KernelStatus::ok) return outcome;
    if (reads) copy_bounced(team_, set_, data, true);
    for (std::uint32_t index = team_.rank(); index < round.commands(); index += team_.size()) {
      const TeamCommand& command = data.commands[index];
      fetch_add(is_in_place(command) ? &ring_.bytes_in_place : &ring_.bytes_bounced, command.size);
    }
    return outcome;
  }

  /// Finishes a round that this team or another team has parked.
  SLUICE_FUNCTION KernelStatus finish_parked() const {
    const std::uint32_t count = ring_.pair.in_flight();
    const Claim round = Claim::of(count, ring_.commands[count - 1].bounce_end);
    const bool reads = ring_.reads != 0;
    team_.barrier();  // all threads read the ring before the leader ends the round
    return finish(round, reads);
  }

  /// Does the read-modify-write of a round that was claimed with `edges`, and releases its locks.
  SLUICE_FUNCTION KernelStatus rewrite_edges(Claim round) const {
    start(round, true);
    KernelStatus outcome = await(round.commands());
    if (outcome == KernelStatus::ok) {
      for (std::uint32_t index = team_.rank(); index < round.commands(); index += team_.size())
        ring_.commands[index].completed = 0;
      team_.barrier();
      start(round, false);
      outcome = finish(round, false);
    }
    for (std::uint32_t index = team_.rank(); index < round.commands(); index += team_.size())
      unlock(ring_.commands[index].offset);
    return outcome;
  }

  /// For one thread. Resets the claims. A barrier must follow before the next `claim`.
  SLUICE_FUNCTION void reset_claims() const { claims() = {}; }

 private:
  struct Step {
    std::uint32_t size;
    bool partial;
    bool in_place;
  };

  SLUICE_FUNCTION RoundClaims& claims() const {
#if SLUICE_ON_DEVICE
    if constexpr (!requires { Team::is_part_of_a_block; }) {
      // Shared memory has a tenth of the latency of global memory.
      __shared__ RoundClaims claims;
      return claims;
    }
#endif
    return ring_.claims;
  }

  SLUICE_FUNCTION bool is_leader() const { return team_.rank() == 0; }
  SLUICE_FUNCTION Claim granted() const {
    return Claim{load_relaxed<Scope::team>(&claims().granted.word)};
  }
  SLUICE_FUNCTION static bool is_in_place(const TeamCommand& command) {
    return command.bounce_start == command.bounce_end;
  }

  /// Chooses the next command for `rest`. A read that is bounced anyway includes its partial
  /// blocks. Otherwise, each partial block gets a command of its own.
  SLUICE_FUNCTION Step next_step(const TeamRange& rest, bool reads) const {
    const bool reachable = (reads ? set_.reads_in_place : set_.writes_in_place) &&
                           (reinterpret_cast<std::uintptr_t>(rest.memory) - rest.offset) % 4 == 0;
    const std::uint32_t lead = set_.lead(rest.offset);
    const bool partial = lead != 0 || rest.size < set_.block_size();
    if (reads && !reachable)
      return {nvme::next_transfer(rest.size, set_.largest_command - lead), partial, false};
    if (partial) return {nvme::next_transfer(rest.size, set_.block_size() - lead), true, false};
    return {nvme::next_transfer(rest.size - set_.lead(rest.size), set_.largest_command), false,
            reachable};
  }

  SLUICE_FUNCTION bool fits(Claim claim) const {
    return claim.commands() <= ring_.pair.capacity() && claim.bounce_bytes() <= set_.bounce_bytes;
  }

  /// Claims room for one command. The sum of the claims only grows, so the claims that fit are the
  /// first ones, and are contiguous.
  SLUICE_FUNCTION bool take(TeamRange& rest, Step step) const {
    const Claim own = Claim::of(
        1, step.in_place ? 0 : set_.blocks_around(rest.offset, step.size) << set_.block_shift);
    const Claim before{fetch_add(&claims().asked.word, own.word)};
    const Claim after{before.word + own.word};
    if (!fits(after)) return false;
    fetch_add(&claims().granted.word, own.word);
    ring_.commands[before.commands()] = {rest.memory,           rest.offset,          step.size,
                                         before.bounce_bytes(), after.bounce_bytes(), 0};
    rest = {rest.memory + step.size, rest.size - step.size, rest.offset + step.size};
    return true;
  }

  SLUICE_FUNCTION std::size_t lock_of(std::uint64_t offset) const {
    return (offset >> set_.block_shift) % edge_lock_count;
  }
  SLUICE_FUNCTION std::uint32_t* flags_of(std::uint64_t offset) const {
    return set_.edge_flags + lock_of(offset) * edge_parties;
  }
  SLUICE_FUNCTION bool try_lock(std::uint64_t offset) const {
    if (compare_exchange(&set_.edge_locks[lock_of(offset)], 0, 1) != 0) return false;
    raise_flag(flags_of(offset) + set_.edge_party);
    if (!has_other_flag(flags_of(offset), set_.edge_party)) return true;
    unlock(offset);
    return false;
  }
  SLUICE_FUNCTION void unlock(std::uint64_t offset) const {
    // Release: the flag is cleared before another thread of this party can set it again.
    store_release(flags_of(offset) + set_.edge_party, 0);
    store_release<Scope::device>(&set_.edge_locks[lock_of(offset)], 0);
  }

  SLUICE_FUNCTION nvme::Submission entry_for(std::uint32_t id, bool reads) const {
    const TeamCommand command = ring_.commands[id];
    nvme::Submission entry{
        static_cast<std::uint8_t>(reads ? nvme::IoOpcode::read : nvme::IoOpcode::write), 0,
        static_cast<std::uint16_t>(id), set_.namespace_id};
    const std::uint32_t blocks = set_.blocks_around(command.offset, command.size);
    nvme::set_blocks(entry, command.offset >> set_.block_shift, blocks);
    if (!reads && command.size < set_.block_size() && !set_.rewrites_edges())
      nvme::set_part(entry, set_.lead(command.offset), command.size);
    const bool in_place = is_in_place(command);
    nvme::set_prps(entry,
                   reinterpret_cast<std::uintptr_t>(in_place ? command.memory
                                                             : ring_.bounce + command.bounce_start),
                   blocks << set_.block_shift, in_place ? set_.memory_bus : set_.own_bus,
                   ring_.lists + std::size_t{id} * list_entries_per_command, set_.own_bus);
    return entry;
  }

  SLUICE_FUNCTION void write_entries(std::uint32_t count, bool reads) const {
#if SLUICE_ON_DEVICE
    // Four neighbouring threads store one entry, so that it crosses PCIe as one coalesced write.
    for (std::uint32_t quarter = team_.rank(); quarter < 4 * count; quarter += team_.size()) {
      const nvme::Submission entry = entry_for(quarter / 4, reads);
      Chunk chunks[4];
      memcpy(chunks, &entry, sizeof entry);
      const std::uint32_t part = quarter % 4;
      reinterpret_cast<Chunk*>(&ring_.pair.round_entry(quarter / 4))[part] =
          Chunk{part == 0   ? chunks[0].low
                : part == 1 ? chunks[1].low
                : part == 2 ? chunks[2].low
                            : chunks[3].low,
                part == 0   ? chunks[0].high
                : part == 1 ? chunks[1].high
                : part == 2 ? chunks[2].high
                            : chunks[3].high};
    }
#else
    for (std::uint32_t id = team_.rank(); id < count; id += team_.size())
      ring_.pair.round_entry(id) = entry_for(id, reads);
#endif
  }

  /// For one thread. Waits for completion number `index`. Returns false if the controller is lost.
  SLUICE_FUNCTION bool await_entry(const nvme::QueuePair& pair, std::uint32_t index,
                                   nvme::Completion& completion) const {
    std::uint32_t posted = 0;
    const auto report_posted = [&] {
      const std::uint32_t before = posted;
      for (nvme::Completion earlier; posted < index && pair.peek(posted, earlier);) ++posted;
      if (posted != before) fetch_add(&ring_.progress, 1);
    };
    for (Watchdog watchdog(set_); !pair.peek(index, completion);) {
#if !SLUICE_ON_DEVICE
      if (set_.lend_thread != nullptr)
        set_.lend_thread(set_.servers, static_cast<std::uint32_t>(&ring_ - set_.rings));
#endif
      if (watchdog.pause(report_posted)) continue;
      fail(KernelStatus::controller_lost, true, {});
      return false;
    }
    return true;
  }

  /// For one thread. Waits for completion number `index`. Returns true only if it reports success
  /// for a command of this round that had not completed before.
  SLUICE_FUNCTION bool take_completion(const nvme::QueuePair& pair, std::uint32_t index) const {
    nvme::Completion completion;
    if (!await_entry(pair, index, completion)) return false;
    const std::uint32_t id = completion.id();
    if (id >= pair.in_flight() ||
        (pair.in_flight() > 1 && compare_exchange(&ring_.commands[id].completed, 0, 1) != 0)) {
      fail(KernelStatus::controller_lost, true, {});
      return false;
    }
    if (completion.status() == 0) return true;
    // The failure is not recorded yet, because `retry_failures` may recover from it.
    store_relaxed(&ring_.commands[id].completed, completion.tail_word);
    compare_exchange(&ring_.status, 0, static_cast<std::uint32_t>(KernelStatus::drive_error));
    return false;
  }

  /// For one thread. Waits until the round's total pause, `paused`, reaches `until` nanoseconds.
  /// The total is capped at a quarter of the timeout, so that teams which wait for this ring or its
  /// edge locks do not time out.
  SLUICE_FUNCTION void pause_until(std::uint64_t until, std::uint64_t& paused) const {
    if (until > set_.timeout_nanoseconds / 4) until = set_.timeout_nanoseconds / 4;
    if (until <= paused) return;
    // The pause ends early if the kernel has already failed.
    for (SpinWait rest(until - paused); rest.pause() && load_relaxed(&set_.failure->status) == 0;) {
    }
    paused = until;
  }

  /// For one thread, with nothing in flight. Sends one command at most `tries` times, until it
  /// succeeds or the controller forbids a retry. `last` is the command's latest completion, if any.
  /// Returns false if the controller is lost. The entry is rebuilt for each try, to save registers.
  template <class MakeEntry>
  SLUICE_FUNCTION bool send_with_retries(std::uint32_t id, const MakeEntry& make_entry,
                                         nvme::Completion& last, unsigned tries,
                                         std::uint64_t& paused) const {
    // The pauses for the round's earlier commands count towards this command's first delay.
    for (std::uint64_t failed_at = 0; tries > 0 && (last.status() == 0 || last.is_retryable());
         --tries, failed_at = paused) {
      pause_until(failed_at + set_.nanoseconds_before_retry(last), paused);
      ring_.pair.round_entry(0) = make_entry();
      ring_.pair.start_round(1);
      if (!await_entry(ring_.pair, 0, last)) return false;
      ring_.pair.end_round();
      if (last.id() != id) {
        fail(KernelStatus::controller_lost, true, {});
        return false;
      }
      if (last.status() == 0) break;
    }
    return true;
  }

  /// For one thread. Retries the commands of the round that the drive has failed.
  SLUICE_FUNCTION KernelStatus retry_failures(std::uint32_t count) const {
    if (load_relaxed(&set_.failure->controller_lost) != 0) return KernelStatus::controller_lost;
    store_relaxed(&ring_.status, 0);
    std::uint64_t paused = 0;
    for (std::uint32_t id = 0; id < count; ++id) {
      nvme::Completion last{.tail_word = load_relaxed(&ring_.commands[id].completed)};
      if (last.status() == 0) continue;
      const auto make_entry = [&] { return entry_for(id, ring_.reads != 0); };
      if (!send_with_retries(id, make_entry, last, nvme::max_retries, paused)) return status();
      if (last.status() != 0) {
        const TeamCommand& command = ring_.commands[id];
        fail(KernelStatus::drive_error, ring_.reads != 0,
             {command.memory, command.size, command.offset}, last.status());
        return status();
      }
      fetch_add(&ring_.progress, 1);
    }
    return KernelStatus::ok;
  }

  /// Waits for all completions. The leader first waits for the last one, so that the other threads
  /// seldom have to poll more than once.
  SLUICE_FUNCTION KernelStatus await(std::uint32_t count) const {
    KernelStatus outcome = KernelStatus::ok;
    if (is_leader()) {
      nvme::QueuePair pair = ring_.pair;
      outcome = status();
      if (!take_completion(pair, count - 1)) outcome = status();
      if (count == 1) {
        pair.end_round();
        ring_.pair = pair;
      }
    }
    if (count > 1) {
      team_.barrier();
      for (std::uint32_t index = team_.rank(); index < count - 1; index += team_.size())
        take_completion(ring_.pair, index);
      team_.barrier();
      if (is_leader()) {
        ring_.pair.end_round();
        outcome = status();
      }
    }
    if (outcome == KernelStatus::drive_error) outcome = retry_failures(count);
    return shared(outcome);
  }

  SLUICE_FUNCTION KernelStatus shared(KernelStatus leader_status) const {
    return static_cast<KernelStatus>(team_.share(static_cast<std::uint64_t>(leader_status)));
  }

  /// Makes the data of the round visible. A kernel can see a completion before the data that the
  /// drive wrote into GPU memory. This sends one more command, for which the drive must read from
  /// GPU memory, and on PCIe a read cannot overtake earlier writes.
  SLUICE_FUNCTION KernelStatus order_data() const {
    const auto make_entry = [&] {
      nvme::Submission entry{static_cast<std::uint8_t>(nvme::IoOpcode::read), 0, 0,
                             set_.namespace_id};
      entry.prp1 = set_.ordering_read.prp1;
      entry.prp2 = set_.ordering_read.prp2;
      nvme::set_blocks(entry, 0, set_.ordering_read.blocks);
      return entry;
    };
    std::uint64_t paused = 0;
    if (nvme::Completion last;
        is_leader() && send_with_retries(0, make_entry, last, 1 + nvme::max_retries, paused) &&
        last.status() != 0) {
      fail(KernelStatus::drive_error, true,
           {nullptr, set_.ordering_read.blocks << set_.block_shift, 0}, last.status());
    }
    return shared(is_leader() ? status() : KernelStatus::ok);
  }

  const Team& team_;
  const RingSet& set_;
  TeamRing& ring_;
};

}  // namespace sluice::detail
