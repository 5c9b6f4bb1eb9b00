#pragma once

#include <barrier>
#include <thread>
#include <vector>

#include <sluice/cache/coalesced_group.hpp>
#include <sluice/kernel/team_io.hpp>

namespace sluice::test {

/// A team of host threads, so that the sanitizers see teams with more than one thread.
class ThreadTeam {
 public:
  using Io = detail::TeamIo<ThreadTeam>;

  /// Calls `body(team)` on every thread of every team, all at once.
  template <class Body>
  static void run(std::uint32_t teams, std::uint32_t size, const Body& body) {
    std::vector<std::jthread> threads;
    for (std::uint32_t number = 0; number < teams; ++number) {
      const auto shared = std::make_shared<Shared>(size, number);
      for (std::uint32_t rank = 0; rank < size; ++rank)
        threads.emplace_back([&, shared, rank] { body(ThreadTeam(*shared, rank)); });
    }
  }

  /// Calls `body(io, team_number, rank)` on every thread of every team, all at once.
  template <class Body>
  static void run(const detail::RingSet& rings, std::uint32_t teams, std::uint32_t size,
                  const Body& body) {
    run(teams, size, [&](const ThreadTeam& team) {
      Io io(team, rings, team.number());
      body(io, team.number(), team.rank());
    });
  }

  /// Calls `body(io)` for a team that is only the calling thread.
  template <class Body>
  static void run_alone(const detail::RingSet& rings, const Body& body) {
    Shared shared(1, 0);
    const ThreadTeam team(shared, 0);
    Io io(team, rings, 0);
    body(io);
  }

  [[nodiscard]] std::uint32_t rank() const { return rank_; }
  [[nodiscard]] std::uint32_t size() const { return shared_.size; }
  void barrier() const { shared_.barrier.arrive_and_wait(); }

  [[nodiscard]] std::uint64_t share(std::uint64_t word) const { return shuffle_from(0, word); }

  // The members below implement the `CoalescedGroup` interface, for up to 64 threads.

  [[nodiscard]] std::uint32_t number() const { return shared_.number; }
  [[nodiscard]] static bool is_private(const void* /*address*/) { return false; }

  template <class Word>
  [[nodiscard]] Word shuffle_from(int lane, Word word) const {
    if (static_cast<int>(rank_) == lane) shared_.words[0] = word;
    barrier();
    word = static_cast<Word>(shared_.words[0]);
    barrier();
    return word;
  }

  [[nodiscard]] detail::LaneSet ballot(bool vote) const {
    shared_.words[rank_] = vote ? 1 : 0;
    barrier();
    detail::LaneSet lanes;
    for (std::uint32_t lane = 0; lane < size(); ++lane) lanes.bits |= shared_.words[lane] << lane;
    barrier();
    return lanes;
  }

 private:
  struct Shared {
    Shared(std::uint32_t threads, std::uint32_t team)
        : size(threads), number(team), barrier(threads), words(threads) {}
    std::uint32_t size;
    std::uint32_t number;
    std::barrier<> barrier;
    std::vector<std::uint64_t> words;
  };

  ThreadTeam(Shared& shared, std::uint32_t rank) : shared_(shared), rank_(rank) {}

  Shared& shared_;
  std::uint32_t rank_;
};

}  // namespace sluice::test
