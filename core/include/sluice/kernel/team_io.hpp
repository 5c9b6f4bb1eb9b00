#pragma once

// Runs a team's request: lease a ring, run rounds on it, and release the ring.
//
// A ring is *busy* while a team works on it, and *parked* while a round is in flight and its team
// has returned to computing. No team waits for a ring while it holds a busy one, and any team can
// take over a parked ring. So any number of teams, each with any number of tickets, can share any
// number of rings without deadlock.

#include <sluice/kernel/team_round.hpp>

namespace sluice {

namespace detail {
template <class Team>
class TeamIo;
}

/// A request that a team has submitted through KernelIo. Each thread keeps its own ticket, and must
/// pass it to `KernelIo::wait()` before the kernel ends.
class [[nodiscard]] KernelTicket {
 public:
  /// Returns the status so far. Only the result of `KernelIo::wait()` is final.
  SLUICE_FUNCTION KernelStatus status() const { return status_; }

 private:
  template <class Team>
  friend class detail::TeamIo;

  /// This thread's whole range, and the part of it that has not been submitted yet.
  detail::TeamRange whole_;
  detail::TeamRange rest_;
  std::uint32_t ring_ = 0;
  /// The ring's lease word while this request's round is parked on the ring, and 0 otherwise.
  std::uint32_t parked_ = 0;
  KernelStatus status_ = KernelStatus::ok;
  bool reads_ = true;
  bool more_ = false;
};

namespace detail {

template <class Team>
class TeamIo {
 public:
  /// `team_number` selects the first ring to try, so that different teams start on different rings.
  SLUICE_FUNCTION TeamIo(const Team& team, const RingSet& set, std::uint32_t team_number)
      : team_(team), set_(set), ring_(team_number % set.ring_count) {}

  /// Returns this thread's part of a range that all threads have passed.
  SLUICE_FUNCTION TeamRange share_of(TeamRange range) const {
    if (validate(range) != KernelStatus::ok) return team_.rank() == 0 ? range : TeamRange{};
    const std::uint64_t lead = set_.lead(range.offset);
    const std::uint64_t total = lead + range.size;
    std::uint64_t share = set_.largest_command;
    if (total > share * team_.size()) share *= (total - 1) / (share * team_.size()) + 1;
    const std::uint64_t first = team_.rank() == 0 ? lead : team_.rank() * share;
    const std::uint64_t end =
        (team_.rank() + 1) * share < total ? (team_.rank() + 1) * share : total;
    if (first >= end) return {};
    return {range.memory + (first - lead), end - first, range.offset + (first - lead)};
  }

  /// Runs a request. `own` is this thread's range, and may be empty. If `park` is set, the call
  /// returns while a round is in flight.
  SLUICE_FUNCTION KernelTicket submit(TeamRange own, bool reads, bool park) {
    KernelTicket ticket;
    ticket.whole_ = ticket.rest_ = own;
    ticket.reads_ = reads;
    if (set_.is_inherited()) {
      ticket.status_ = KernelStatus::controller_lost;
      return ticket;
    }
    if (!reads && is_leader()) store_relaxed(&set_.failure->writes_were_tried, 1);
    if (!take_any_ring(ticket)) return ticket;
    restart(ticket);
    run_rounds(ticket, park);
    return ticket;
  }

  SLUICE_FUNCTION KernelStatus wait(KernelTicket& ticket) {
    if (ticket.parked_ == 0) return ticket.status_;
    if (set_.is_inherited()) return KernelStatus::controller_lost;
    const bool still_ours = reclaim_ring(ticket);
    ticket.parked_ = 0;
    if (still_ours) {
      ticket.status_ = round().finish_parked();
      if (release_if_done(ticket)) return ticket.status_;
    } else {
      // The ring records only that some parked round has failed, and not which one. To find out
      // whether it was this round, the request runs again, and this time is not parked.
      const bool is_suspect = ticket.status_ != KernelStatus::ok;
      if (ticket.status_ == KernelStatus::controller_lost || (!is_suspect && !ticket.more_) ||
          !take_any_ring(ticket))
        return ticket.status_;
      if (is_suspect) restart(ticket);
    }
    run_rounds(ticket, false);
    return ticket.status_;
  }

  /// Tries to lease a ring without waiting. Each call checks the next few rings. If it returns
  /// true, the team must call `read_on_taken_ring`.
  SLUICE_FUNCTION bool try_take_ring() {
    constexpr std::uint32_t checks = 4;
    std::uint64_t found = no_ring;
    for (std::uint32_t check = 0; is_leader() && found == no_ring && check < checks; ++check) {
      if (load_relaxed(&ring().lease) == lease_free &&
          compare_exchange(&ring().lease, lease_free, lease_busy) == lease_free) {
        found = ring_;
        round().reset_claims();
      } else {
        ring_ = ring_ + 1 == set_.ring_count ? 0 : ring_ + 1;
      }
    }
    found = team_.share(found);
    if (found != no_ring) ring_ = static_cast<std::uint32_t>(found);
    return found != no_ring;
  }

  /// Reads this thread's range, which may be empty, and releases the ring.
  SLUICE_FUNCTION KernelStatus read_on_taken_ring(TeamRange own) {
    KernelTicket ticket;
    ticket.whole_ = own;
    restart(ticket);
    run_rounds(ticket, false);
    return ticket.status_;
  }

 private:
  static constexpr std::uint32_t no_ring = 0xffffffff;
  static constexpr std::uint64_t was_parked = std::uint64_t{1} << 32;

  SLUICE_FUNCTION bool is_leader() const { return team_.rank() == 0; }
  SLUICE_FUNCTION TeamRing& ring() const { return set_.rings[ring_]; }
  SLUICE_FUNCTION TeamRound<Team> round() const { return {team_, set_, ring()}; }
  SLUICE_FUNCTION static std::uint32_t state_of(std::uint32_t lease) {
    return lease % lease_states;
  }
  SLUICE_FUNCTION static std::uint32_t with_state(std::uint32_t lease, std::uint32_t state) {
    return lease - state_of(lease) + state;
  }

  SLUICE_FUNCTION KernelStatus validate(TeamRange range) const {
    const std::uint64_t within = reinterpret_cast<std::uintptr_t>(range.memory) - set_.memory_start;
    if (within > set_.memory_size || range.size > set_.memory_size - within)
      return KernelStatus::outside_memory;
    if (range.offset > set_.target_size || range.size > set_.target_size - range.offset)
      return KernelStatus::outside_target;
    return KernelStatus::ok;
  }

  /// Resets the ticket to its whole range, and validates that range. The team must hold a ring.
  SLUICE_FUNCTION void restart(KernelTicket& ticket) const {
    const TeamRange own = ticket.rest_ = ticket.whole_;
    if (own.size == 0) return;
    const KernelStatus fault =
        (ticket.reads_ ? set_.can_read : set_.can_write) ? validate(own) : KernelStatus::read_only;
    if (fault == KernelStatus::ok) return;
    round().fail(fault, ticket.reads_, own);
    ticket.rest_ = {};
  }

  SLUICE_FUNCTION void run_rounds(KernelTicket& ticket, bool park) {
    for (Watchdog for_locks(set_);;) {
      Claim claimed{};
      if (!ticket.reads_ && set_.rewrites_edges()) {
        claimed = round().claim(ticket.rest_, false, true);
        if (claimed.commands() == 0) team_.barrier();
      }
      if (claimed.commands() > 0) {
        // This round is never parked, so the holder of an edge lock always releases it soon.
        ticket.status_ = round().rewrite_edges(claimed);
        ticket.more_ = true;
      } else {
        claimed = round().claim(ticket.rest_, ticket.reads_, false);
        ticket.more_ = round().has_more();
        if (claimed.commands() > 0) {
          round().start(claimed, ticket.reads_);
          if (park) return leave_parked(ticket);
          ticket.status_ = round().finish(claimed, ticket.reads_);
        } else {
          if (ticket.more_ && is_leader() && !for_locks.pause())
            round().fail(KernelStatus::controller_lost, false, {});
          team_.barrier();
          ticket.status_ = round().status();
        }
      }
      if (release_if_done(ticket)) return;
    }
  }

  /// After a round, releases the ring or prepares it for the next round. Returns whether the
  /// request has ended.
  SLUICE_FUNCTION bool release_if_done(const KernelTicket& ticket) {
    const bool ends = !ticket.more_ || ticket.status_ != KernelStatus::ok;
    set_lease(ends ? lease_free : lease_busy, ticket.status_);
    return ends;
  }

  /// Resets the ring after a round, and sets its lease to `state`.
  SLUICE_FUNCTION void set_lease(LeaseState state, KernelStatus outcome) {
    team_.barrier();
    if (is_leader()) {
      // Commands may still be in flight on a ring whose controller is lost.
      const bool lost =
          outcome != KernelStatus::ok && load_relaxed(&set_.failure->controller_lost) != 0;
      round().reset_claims();
      ring().status = 0;
      // Release: the tiles and the ring's state are visible to any thread that sees the new lease.
      store_release<Scope::device>(&ring().lease, lost ? lease_closed : state);
    }
    if (state == lease_busy) team_.barrier();
  }

  /// Parks the round that is in flight. Only the leader's ticket gets the full lease word, because
  /// no other thread compares it.
  SLUICE_FUNCTION void leave_parked(KernelTicket& ticket) {
    ticket.ring_ = ring_;
    ticket.parked_ = lease_parked;
    if (!is_leader()) return;
    ticket.parked_ += (load_relaxed(&ring().progress) % (1U << 29) + 1) * lease_states;
    fetch_add(&ring().open_tickets, 1);
    // Release: the round's commands are visible to the team that finishes the round.
    store_release<Scope::device>(&ring().lease, ticket.parked_);
  }

  /// For one thread. Leases a ring and returns its number, with the bit `was_parked` set if a round
  /// is parked on it. Returns `no_ring` on a timeout.
  SLUICE_FUNCTION std::uint64_t find_ring() const {
    if (compare_exchange(&ring().lease, lease_free, lease_busy) == lease_free) return ring_;
    Watchdog watchdog(set_);
    for (bool takes_parked = false;; takes_parked = true) {
      std::uint32_t ring = ring_;
      for (std::uint32_t tried = 0; tried < set_.ring_count; ++tried) {
        std::uint32_t* word = &set_.rings[ring].lease;
        const std::uint32_t lease = load_relaxed(word);
        if ((lease == lease_free || (takes_parked && state_of(lease) == lease_parked)) &&
            compare_exchange(word, lease, with_state(lease, lease_busy)) == lease) {
          return lease == lease_free ? ring : was_parked | ring;
        }
        ring = ring + 1 == set_.ring_count ? 0 : ring + 1;
      }
      if (!watchdog.pause()) break;
    }
    TeamRound<Team>::record_failure(set_, KernelStatus::controller_lost, true, {});
    return no_ring;
  }

  SLUICE_FUNCTION bool take_any_ring(KernelTicket& ticket) {
    for (;;) {
      std::uint64_t found = no_ring;
      if (is_leader()) found = find_ring();
      if (found != no_ring) {
        ring_ = static_cast<std::uint32_t>(found);
        round().reset_claims();
      }
      found = team_.share(found);
      if (found == no_ring) {
        ticket.status_ = KernelStatus::controller_lost;
        return false;
      }
      ring_ = static_cast<std::uint32_t>(found);
#if SLUICE_ON_DEVICE
      // Prefetches the ring's whole state. Its fields would otherwise miss the cache one by one.
      if (team_.rank() < sizeof(TeamRing) / 32)
        (void)load_relaxed<Scope::team>(reinterpret_cast<const std::uint32_t*>(&ring()) +
                                        team_.rank() * 8);
#endif
      if ((found & was_parked) == 0) return true;
      const KernelStatus others = round().finish_parked();
      if (is_leader() && others != KernelStatus::ok)
        store_relaxed(&ring().taken_over_status, static_cast<std::uint32_t>(others));
      set_lease(lease_free, others);
    }
  }

  /// Tries to lease the ring on which the ticket's round is parked. Returns false if another team
  /// has finished that round, or the controller is lost.
  SLUICE_FUNCTION bool reclaim_ring(KernelTicket& ticket) {
    ring_ = ticket.ring_;
    constexpr std::uint64_t ours = ~std::uint64_t{0};
    std::uint64_t outcome = ours;
    if (is_leader()) {
      fetch_add(&ring().open_tickets, ~std::uint64_t{0});
      const std::uint32_t busy = with_state(ticket.parked_, lease_busy);
      if (compare_exchange(&ring().lease, ticket.parked_, busy) != ticket.parked_) {
        Watchdog watchdog(set_);
        bool lost = false;
        // Acquire: the data that the other team has copied into this team's tiles becomes visible.
        while (!lost && load_acquire<Scope::device>(&ring().lease) == busy)
          lost = !watchdog.pause();
        if (lost) TeamRound<Team>::record_failure(set_, KernelStatus::controller_lost, true, {});
        outcome = lost ? static_cast<std::uint32_t>(KernelStatus::controller_lost)
                       : load_relaxed(&ring().taken_over_status);
      }
    }
    outcome = team_.share(outcome);
    if (outcome != ours) ticket.status_ = static_cast<KernelStatus>(outcome);
    return outcome == ours;
  }

  const Team& team_;
  const RingSet& set_;
  std::uint32_t ring_;
};

}  // namespace detail
}  // namespace sluice
