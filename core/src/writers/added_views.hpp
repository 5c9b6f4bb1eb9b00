#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include <sluice/added_array.hpp>

#include "formats/formats.hpp"

// Checks on the Views that a program adds. A save reads the values later than `add`, so these
// checks reject Views that by then would not hold what the program intended.
namespace sluice::detail {

/// Creates an added array's settings, and keeps its memory alive if that belongs to `Buffer`s.
/// `format` is the file's format, or nullopt for a checkpoint.
AddedArray adopt(NamedSpan& view, std::optional<Format> format);

/// Throws unless all blocks have the same type and shape, and each has a number.
void require_uniform_blocks(const NamedSpan& view, const BlockList& blocks);

/// Throws if the View is a scalar, which has no axis to concatenate along.
void require_rows(const NamedSpan& view);

/// Detects one View that is added under two names, as when a program refills a scratch View before
/// each `add`.
class DistinctViews {
 public:
  /// Throws if the View's memory was added before. Otherwise `view` must stay at its address.
  void add(const NamedSpan& view);

 private:
  std::unordered_multimap<const void*, std::pair<const NamedSpan*, const ConstArraySpan*>>
      by_address_;
};

/// The Views that a checkpoint or a series holds on to, and uses for every save or restore.
class RegisteredViews {
 public:
  /// Replaces any earlier View of the same name.
  void add(NamedSpan view);
  [[nodiscard]] bool contains(const std::string& name) const { return views_.contains(name); }
  [[nodiscard]] bool empty() const { return views_.empty(); }
  /// Returns false if no View has this name.
  bool remove(const std::string& name);
  /// Marks all Views as used, after which `add` may replace one with a different box.
  void note_tried() { untried_.clear(); }
  /// Checks the Views for a save or a restore, and returns them in name order.
  [[nodiscard]] std::vector<const NamedSpan*> take_for(NamedSpan::Use use);
  void note_restored();

 private:
  std::map<std::string, NamedSpan> views_;
  ArrayNames names_;
  /// The Views that no save or restore has used yet.
  ArrayNames untried_;
};

}  // namespace sluice::detail
