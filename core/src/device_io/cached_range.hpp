#pragma once

#include <memory>
#include <optional>

#include <sluice/array_file.hpp>

#include "formats/description.hpp"

namespace sluice::detail {

/// The contiguous values in a storage that a cache serves. The constructors throw unless the
/// storage contains all of the values.
struct CachedRange {
  CachedRange(const Storage& from, std::uint64_t offset, std::uint64_t values,
              std::size_t size_of_one);
  /// The array must be stored row-major.
  CachedRange(const StoredArray& array, ValueType type);

  /// Reads the whole array and verifies its checksums, if it has any, because kernels do not verify
  /// them. Throws `wrong_bytes` on a mismatch.
  void verify_checksums() const;

  Storage storage;
  Extent bytes;
  std::size_t value_bytes;
  /// The name for error messages.
  std::string title;
  /// Set for a stored array, whose header is valid only while its file stays unchanged.
  std::shared_ptr<const OpenFile> file;
  std::optional<StoredArray> checksummed_array;
};

}  // namespace sluice::detail
