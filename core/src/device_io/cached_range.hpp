#pragma once

#include <memory>
#include <optional>

#include <sluice/array_file.hpp>

#include "formats/description.hpp"

namespace sluice::detail {

/// The values that a cache stands in front of, back to back in a storage. Making one throws unless
/// they are all there.
struct CachedRange {
  CachedRange(const Storage& from, std::uint64_t offset, std::uint64_t values,
              std::size_t size_of_one);
  /// Row-major.
  CachedRange(const StoredArray& array, ValueType type);

  /// A kernel checks no checksums, so this reads an array that has them, whole. Throws
  /// `wrong_bytes`.
  void verify_checksums() const;

  Storage storage;
  Extent bytes;
  std::size_t value_bytes;
  /// For messages.
  std::string title;
  /// Set for an array, whose header holds only as long as its file stays the same.
  std::shared_ptr<const OpenFile> file;
  std::optional<StoredArray> checksummed_array;
};

}  // namespace sluice::detail
