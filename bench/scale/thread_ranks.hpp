#pragma once

// A simulated communicator, whose ranks are threads of this process.

#include <algorithm>
#include <barrier>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <sluice/ranks.hpp>

namespace sluice::bench {

class ThreadCommunicator {
 public:
  using Words = detail::Words;

  explicit ThreadCommunicator(unsigned size) : slots_(size), barrier_(size, Combine{this}) {}

  [[nodiscard]] detail::Ranks ranks_for(unsigned rank, std::string host) {
    return {rank,
            static_cast<unsigned>(slots_.size()),
            std::move(host),
            [=, this](Words& words) {
              words = run_collective(rank, {Kind::minimum, words}).own;
            },
            [=, this](const Words& own) {
              return run_collective(rank, {Kind::gather, own}).all;
            },
            [=, this](const std::vector<Words>& all) {
              return run_collective(rank, {Kind::scatter, {}, all}).own;
            },
            [=, this](Words& words, unsigned root) {
              words = run_collective(rank, {Kind::broadcast, words, {}, root}).own;
            }};
  }

 private:
  enum class Kind { minimum, gather, scatter, broadcast };
  struct Slot {
    Kind kind{};
    Words own{};
    std::vector<Words> all{};
    unsigned root = 0;
    bool is_mismatched = false;
  };
  struct Combine {
    void operator()() const noexcept { communicator->combine(); }
    ThreadCommunicator* communicator;
  };

  Slot run_collective(unsigned rank, Slot slot) {
    slots_[rank] = std::move(slot);
    barrier_.arrive_and_wait();
    if (slots_[rank].is_mismatched)
      throw std::logic_error("the ranks are in different collectives");
    return std::move(slots_[rank]);
  }

  void combine() {
    const Kind kind = slots_.front().kind;
    Words common = slots_[slots_.front().root].own;
    const bool is_mismatched = std::ranges::any_of(slots_, [&](const Slot& slot) {
      return slot.kind != kind || (kind == Kind::minimum && slot.own.size() != common.size());
    });
    std::vector<Words>& leaders = slots_.front().all;
    for (std::size_t rank = 0; rank < slots_.size(); ++rank) {
      Slot& slot = slots_[rank];
      if ((slot.is_mismatched = is_mismatched)) continue;
      if (kind == Kind::minimum)
        std::ranges::transform(common, slot.own, common.begin(), std::ranges::min);
      if (kind == Kind::gather) leaders.push_back(std::move(slot.own));
      if (kind == Kind::scatter) slot.own = std::move(leaders[rank]);
    }
    if (kind != Kind::minimum && kind != Kind::broadcast) return;
    for (Slot& slot : slots_) slot.own = common;
  }

  std::vector<Slot> slots_;
  std::barrier<Combine> barrier_;
};

/// Runs `body` on one thread per rank. The ranks are assigned round-robin to `hosts` simulated
/// machines.
inline void on_thread_ranks(std::size_t count, const std::function<void(detail::Ranks)>& body,
                            unsigned hosts = 1) {
  ThreadCommunicator communicator(static_cast<unsigned>(count));
  std::vector<std::jthread> threads;
  for (unsigned rank = 0; rank < count; ++rank)
    threads.emplace_back(body, communicator.ranks_for(rank, std::to_string(rank % hosts)));
}

/// The communication of one rank.
struct Traffic {
  bool operator==(const Traffic&) const = default;

  /// Every collective except `minimum` counts twice, since MPI needs one call for the sizes and one
  /// for the data.
  unsigned collectives = 0;
  std::size_t received_bytes = 0;
};

/// Wraps `ranks`, so that each collective is counted in `traffic` and is run through `around`.
inline detail::Ranks counted(
    const detail::Ranks& ranks, Traffic& traffic,
    const std::function<void(const std::function<void()>&)>& around = [](const auto& run) {
      run();
    }) {
  using detail::Words;
  const auto note = [&traffic, around](unsigned calls, const Words& received,
                                       const std::function<void()>& run) {
    around(run);
    traffic.collectives += calls;
    traffic.received_bytes += received.size() * sizeof received[0];
  };
  return {
      ranks.rank,
      ranks.size,
      ranks.host,
      [=](Words& words) { note(1, words, [&] { ranks.minimum(words); }); },
      [=](const Words& own) {
        std::vector<Words> all;
        note(2, {}, [&] { all = ranks.gather(own); });
        return all;
      },
      [=](const std::vector<Words>& all) {
        Words own;
        note(2, own, [&] { own = ranks.scatter(all); });
        return own;
      },
      [=](Words& words, unsigned root) { note(2, words, [&] { ranks.broadcast(words, root); }); }};
}

}  // namespace sluice::bench
