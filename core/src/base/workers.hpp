#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include "base/pieces.hpp"

// The threads that all requests share. A worker either runs an errand, which is a whole
// asynchronous request, or helps another thread with the pieces of one. A thread that works on
// pieces is called a lane.
namespace sluice::detail {

/// The lanes that a copy-bound request gets on `node` unless the caller names a number.
[[nodiscard]] unsigned default_lanes(int node);

/// Who works on something.
struct Team {
  /// The most threads at once, the caller included.
  unsigned lanes;
  int node;
  /// The size of the work. Helpers take turns between works of very different sizes.
  std::size_t bytes = 0;
};

void share_turns(const Team& team, const std::function<bool()>& turn);

/// Calls `turn` again and again, here and on such workers as come free, until one call returns
/// false or throws. The error is rethrown once every lane has ended.
template <class Turn>
void take_turns(const Team& team, const Turn& turn) {
  if (team.lanes > 1) return share_turns(team, std::cref(turn));
  while (turn()) {
  }
}

/// Runs `work` on every piece.
template <class Work>
void for_each_piece(Pieces& pieces, Team team, const Work& work) {
  team.lanes = static_cast<unsigned>(std::min<std::size_t>(team.lanes, pieces.count()));
  take_turns(team, [&] {
    const auto piece = pieces.claim();
    if (piece) work(*piece);
    return piece.has_value();
  });
}

/// For lanes that keep state from piece to piece. Each gets a number below `team.lanes`, and claims
/// pieces until none is left. A lane that throws stops `pieces`.
void run_lanes(Pieces& pieces, Team team, const std::function<void(unsigned)>& lane);

class Errand {
 public:
  virtual ~Errand() = default;
  virtual void run() noexcept = 0;
};

/// While it lasts, an errand of this size is yet to be posted.
class ExpectedErrand {
 public:
  ExpectedErrand(std::size_t bytes, int node);
  ExpectedErrand(const ExpectedErrand&) = delete;
  ExpectedErrand& operator=(const ExpectedErrand&) = delete;
  ~ExpectedErrand() { sum_ -= bytes_; }

 private:
  std::atomic<std::size_t>& sum_;
  std::size_t bytes_;
};

/// How many errands run at once. One more may start if none of about its size is running, so that
/// large ones never hold up a small one.
inline constexpr unsigned most_errands = 16;

/// Errands of about the same size start in their order.
void post_errand(std::shared_ptr<Errand> errand, std::size_t bytes, int node);
/// Whether the calling thread runs an errand, and there are enough others to keep all lanes busy.
[[nodiscard]] bool is_one_of_many_errands();
/// If it runs one: the bytes of those that wait for a worker.
[[nodiscard]] std::size_t bytes_of_waiting_errands();
/// The same, with those that are expected.
[[nodiscard]] std::size_t bytes_of_coming_errands();
/// Large errands start two at a time, since all workers finish one sooner than each would its own.
/// An errand that has no use for all workers says so with this.
void let_next_errand_start();
/// If the process's limit has left no worker, those who wait for errands run them. Returns whether
/// it ran one.
bool run_stranded_errand(int node);

void stop_idle_workers();

}  // namespace sluice::detail
