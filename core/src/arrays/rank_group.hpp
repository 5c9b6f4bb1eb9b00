#pragma once

#include <functional>
#include <string>
#include <vector>

#include <sluice/saving.hpp>

namespace sluice::detail {

using Words = std::vector<std::uint64_t>;

/// Keeps ranks in step: what one of them meets, all of them throw.
class RankGroup {
 public:
  explicit RankGroup(Ranks ranks) : ranks_(std::move(ranks)) {}

  [[nodiscard]] unsigned rank() const { return ranks_.rank; }
  [[nodiscard]] bool leads() const { return rank() == 0; }

  /// Every rank runs `work`, and gets the results of all.
  std::vector<Words> gather(const std::function<Words()>& work) const;
  void agree(const std::function<void()>& work) const;
  /// Rank 0 runs `work`, and all get its result.
  Words from_leader(const std::function<Words()>& work) const;

 private:
  Ranks ranks_;
};

}  // namespace sluice::detail
