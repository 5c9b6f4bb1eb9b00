#pragma once

#include <functional>
#include <optional>
#include <span>

#include <sluice/ranks.hpp>

#include "formats/words.hpp"

namespace sluice::detail {

/// Collectives that keep the ranks consistent: an error on one rank is thrown on all. Only rank 0
/// ever receives data from every rank.
class RankGroup {
 public:
  enum class Call { constructor, save, wait, restore, commit, write };

  /// The outcome of one rank's part of the last save.
  struct Outcome {
    std::optional<Error> failure{};
    bool has_named_file = false;
  };

  /// Collective. Rank 0 runs `prepare`.
  RankGroup(Ranks ranks, const std::function<void()>& prepare);

  [[nodiscard]] unsigned rank() const { return ranks_.rank; }
  [[nodiscard]] unsigned size() const { return ranks_.size; }
  [[nodiscard]] bool is_root() const { return rank() == 0; }
  /// On rank 0, the number of each rank's machine, from 1.
  [[nodiscard]] const std::vector<unsigned>& hosts() const { return hosts_; }

  /// Begins a public call, with one collective. Throws unless all ranks are in this call of this
  /// group. Returns the error of the lowest rank that failed, and whether any rank has given the
  /// file its final name.
  Outcome enter(Call call, const Outcome& local) const;

  /// Runs `work` on every rank. If it throws on any rank, all ranks throw.
  void run_on_all(const std::function<void()>& work) const;
  /// Runs `work` on rank 0, and broadcasts its result.
  Words from_root(const std::function<Words()>& work) const;
  /// `exchange_with_root` runs `ask` on every rank and gathers the results. Rank 0 then runs
  /// `answer`, which appends to each rank's answer, and the answers are scattered.
  using Answer = std::function<void(std::span<const Words> questions, std::span<Words> answers)>;
  Words exchange_with_root(const std::function<Words()>& ask, const Answer& answer) const;

 private:
  [[nodiscard]] Error failure_of(unsigned rank, const std::optional<Error>& local) const;
  [[noreturn]] void fail_as_out_of_step(Call call) const;

  Ranks ranks_;
  /// Distinguishes this group from others on the same communicator.
  std::uint64_t identity_ = 0;
  std::vector<unsigned> hosts_;
};

}  // namespace sluice::detail
