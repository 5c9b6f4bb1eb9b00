#pragma once

#include <optional>
#include <set>
#include <string>

#include "codecs/conversions.hpp"
#include "formats/formats.hpp"

namespace sluice::detail {

/// The attributes of a file or an array, as one rank has them. Those of rank 0 are saved.
struct OwnAttributes {
  void set(const std::string& name, const Attributes::Value& value) {
    values.set(name, value);
    fresh.insert(name);
  }
  /// For a file that has the attribute `step`. `owner` is its kind, for a message.
  void set_beside_step(const char* owner, const std::string& name, const Attributes::Value& value);

  Attributes values;
  /// The names that this rank has set since the last save or restore.
  std::set<std::string> fresh;
};

inline constexpr const char* step_attribute = "step";

/// What stands behind an `AddedArray`.
struct ArraySettings {
  [[nodiscard]] std::optional<kernels::Conversion> conversion() const {
    return stages.conversion([this] { return in_quotes(name); });
  }
  /// Throws unless there are no dimensions, or one for each of so many axes.
  void require_dimensions_for(std::size_t axes) const;

  std::string name;
  ValueStages stages;
  /// That of its file. An array of a checkpoint has none, and keeps its values as they are.
  std::optional<Format> format{};
  /// Unknown on a rank that has none of the array's blocks.
  std::optional<std::size_t> rank{};
  bool is_compressed = false;
  /// Its file has been committed or discarded.
  bool is_closed = false;
  std::vector<std::string> dimensions{};
  OwnAttributes attributes{};
};

}  // namespace sluice::detail
