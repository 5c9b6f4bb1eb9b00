#pragma once

#include <optional>
#include <set>
#include <string>

#include "codecs/conversions.hpp"
#include "formats/formats.hpp"

namespace sluice::detail {

/// The attributes of a file or an array on one rank. Only rank 0's attributes are saved.
struct LocalAttributes {
  void set(const std::string& name, const Attributes::Value& value) {
    values.set(name, value);
    fresh.insert(name);
  }
  /// Like `set`, but rejects the reserved name `step`. `owner` names the kind of file in the
  /// message.
  void set_beside_step(const char* owner, const std::string& name, const Attributes::Value& value);

  Attributes values;
  /// The names that this rank has set since the last save or restore.
  std::set<std::string> fresh;
};

inline constexpr const char* step_attribute = "step";

/// The state that an `AddedArray` handle refers to.
struct ArraySettings {
  [[nodiscard]] std::optional<kernels::Conversion> conversion() const {
    return stages.conversion([this] { return in_quotes(name); });
  }
  /// Throws unless `dimensions` is empty or has `axes` names.
  void require_dimensions_for(std::size_t axes) const;

  std::string name;
  ValueStages stages;
  /// The file's format. Nullopt for an array of a checkpoint, whose values must be stored
  /// unchanged.
  std::optional<Format> format{};
  /// The number of axes. Unknown on an MPI rank that has none of the array's blocks.
  std::optional<std::size_t> rank{};
  bool is_compressed = false;
  /// Whether the array's file has been committed or discarded.
  bool is_closed = false;
  std::vector<std::string> dimensions{};
  LocalAttributes attributes{};
};

}  // namespace sluice::detail
