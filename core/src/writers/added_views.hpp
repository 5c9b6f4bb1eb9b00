#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include <sluice/added_array.hpp>

#include "formats/formats.hpp"

// A save takes its values later than `add`. These refuse the Views that by then would not hold what
// the program meant.
namespace sluice::detail {

/// Gives an array its settings, and an owner if it lies in `Buffer`s. `format` is that of its file,
/// or nothing for a checkpoint.
AddedArray adopt(NamedSpan& view, std::optional<Format> format);

/// Throws unless the blocks have one type and one shape, and a number each.
void require_like_blocks(const NamedSpan& view, const BlockList& blocks);

/// Throws for a scalar.
void require_rows(const NamedSpan& view);

/// Finds one View under two names, as when a program fills a scratch View anew before each `add`.
class DistinctViews {
 public:
  /// `view` has to stay where it is, unless this throws.
  void add(const NamedSpan& view);

 private:
  std::unordered_multimap<const void*, std::pair<const NamedSpan*, const ConstArraySpan*>>
      by_address_;
};

/// The Views of a checkpoint or a series, which it uses again and again.
class KeptViews {
 public:
  /// In place of any earlier one of that name.
  void add(NamedSpan view);
  [[nodiscard]] bool contains(const std::string& name) const { return views_.contains(name); }
  /// False if there is none of that name.
  bool remove(const std::string& name);
  /// Another box may now take the place of each.
  void note_tried() { untried_.clear(); }
  /// For a save or a restore, in the order of their names.
  [[nodiscard]] std::vector<const NamedSpan*> take_for(NamedSpan::Use use);
  void note_restored();

 private:
  std::map<std::string, NamedSpan> views_;
  ArrayNames names_;
  /// Those that no save or restore has tried.
  ArrayNames untried_;
};

}  // namespace sluice::detail
