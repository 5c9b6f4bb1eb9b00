#pragma once

#include <functional>
#include <optional>
#include <span>

#include <sluice/ranks.hpp>

#include "formats/words.hpp"

namespace sluice::detail {

/// Keeps ranks in step: what one of them meets, all of them throw. Only rank 0 ever receives
/// something of every rank.
class RankGroup {
 public:
  enum class Call { constructor, save, wait, restore, commit, write };

  /// How a rank's part of the last save has ended.
  struct Outcome {
    std::optional<Error> failure{};
    bool has_named_file = false;
  };

  /// All ranks make it together. Rank 0 runs `prepare`.
  RankGroup(Ranks ranks, const std::function<void()>& prepare);

  [[nodiscard]] unsigned rank() const { return ranks_.rank; }
  [[nodiscard]] unsigned size() const { return ranks_.size; }
  [[nodiscard]] bool leads() const { return rank() == 0; }
  /// On rank 0: for each rank the number of its machine, from 1 on.
  [[nodiscard]] const std::vector<unsigned>& hosts() const { return hosts_; }

  /// Begins a public call, with one collective. Throws unless all ranks are in this call of this
  /// group. Returns the first rank's failure, and whether any rank has named the file.
  Outcome enter(Call call, const Outcome& own) const;

  /// Every rank runs `work`.
  void agree(const std::function<void()>& work) const;
  /// Rank 0 runs `work`, and all get its result.
  Words from_leader(const std::function<Words()>& work) const;
  /// Every rank runs `ask`. Rank 0 then runs `answer`, which adds to the answer for each rank.
  using Answer = std::function<void(std::span<const Words> questions, std::span<Words> answers)>;
  Words consult(const std::function<Words()>& ask, const Answer& answer) const;

 private:
  [[nodiscard]] Error failure_of(unsigned rank, const std::optional<Error>& own) const;
  [[noreturn]] void fail_as_out_of_step(Call call) const;

  Ranks ranks_;
  /// Tells the group from others on the same communicator.
  std::uint64_t identity_ = 0;
  std::vector<unsigned> hosts_;
};

}  // namespace sluice::detail
