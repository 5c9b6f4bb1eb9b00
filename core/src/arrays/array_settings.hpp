#pragma once

#include <optional>
#include <string>

#include "codecs/conversions.hpp"
#include "formats/formats.hpp"

namespace sluice::detail {

/// What stands behind an `AddedArray`.
struct ArraySettings {
  [[nodiscard]] std::optional<kernels::Conversion> conversion() const {
    return stages.conversion([this] { return in_quotes(name); });
  }

  std::string name;
  ValueStages stages;
  /// That of its file. An array of a checkpoint has none, and keeps its values as they are.
  std::optional<Format> format{};
  bool is_compressed = false;
  /// Its file has been committed or discarded.
  bool is_closed = false;
};

}  // namespace sluice::detail
