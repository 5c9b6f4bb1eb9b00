#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <sluice/saving.hpp>

namespace sluice::detail {

/// What ranks tell each other.
using Words = std::vector<std::uint64_t>;
void append_text(Words& words, std::string_view text);

/// Takes words in the order in which they were appended.
class WordReader {
 public:
  explicit WordReader(std::span<const std::uint64_t> words) : rest_(words) {}

  [[nodiscard]] std::span<const std::uint64_t> next(std::size_t count);
  [[nodiscard]] std::uint64_t next() { return next(1).front(); }
  [[nodiscard]] std::string text();

 private:
  std::span<const std::uint64_t> rest_;
};

/// Keeps ranks in step: what one of them meets, all of them throw.
class RankGroup {
 public:
  enum class Call { constructor, save, wait, restore };

  /// All ranks make it together. Rank 0 runs `prepare`.
  RankGroup(Ranks ranks, const std::function<void()>& prepare);

  [[nodiscard]] unsigned rank() const { return ranks_.rank; }
  [[nodiscard]] unsigned size() const { return size_; }
  [[nodiscard]] bool leads() const { return rank() == 0; }

  /// The exchanges from now on throw on all ranks unless all are in this call of this group.
  void enter(Call call) { call_ = call; }

  /// Every rank runs `work`, and gets the results of all.
  std::vector<Words> gather(const std::function<Words()>& work) const;
  void agree(const std::function<void()>& work) const;
  /// Rank 0 runs `work`, and all get its result.
  Words from_leader(const std::function<Words()>& work) const;

 private:
  Ranks ranks_;
  unsigned size_ = 1;
  /// Tells the group from others on the same communicator.
  std::uint64_t identity_ = 0;
  Call call_ = Call::constructor;
};

}  // namespace sluice::detail
