#pragma once

#include <map>
#include <span>
#include <vector>

#include <sluice/saving.hpp>

#include "formats/formats.hpp"

// A save takes its values later than `add`. These refuse the Views that by then would not hold what
// the program meant.
namespace sluice::detail {

/// The whole array that a View belongs to.
[[nodiscard]] ArrayHeading whole_array_of(const NamedSpan& view);

/// Finds one View under two names, as when a program fills a scratch View anew before each `add`.
class DistinctViews {
 public:
  void add(const NamedSpan& view);

 private:
  std::multimap<const void*, std::pair<std::string, ConstArraySpan>> by_address_;
};

/// The Views of a checkpoint, which it saves and restores again and again.
class CheckpointViews {
 public:
  /// In place of any earlier one of that name.
  void add(NamedSpan view);
  void remove(const std::string& name);
  /// For a save or a restore.
  [[nodiscard]] std::span<const NamedSpan> take_for_use();

 private:
  std::vector<NamedSpan> views_;
  /// For each, whether a save or a restore has tried it.
  std::vector<bool> is_tried_;
  ArrayNumbers numbers_;
};

}  // namespace sluice::detail
