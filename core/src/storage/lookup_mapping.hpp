#pragma once

#include <memory>
#include <mutex>

#include "storage/file_mapping.hpp"

namespace sluice::detail {

/// The largest read that counts as a lookup. A load from an uncached page of the mapping reads only
/// that page, so `pread` is better for longer reads.
inline constexpr std::size_t largest_lookup = 8 * kib;

/// Maps a whole volume for small random reads, which would be several times slower with one system
/// call each. Returns null unless the volume seems to be cached and may be mapped.
[[nodiscard]] std::shared_ptr<const FileMapping> map_for_lookups(Volume& volume);

/// A mapping for lookups that is kept between requests, since it pays off only after its pages have
/// been faulted in.
class LookupMapping {
 public:
  LookupMapping() = default;
  LookupMapping(const LookupMapping&) = delete;
  LookupMapping& operator=(const LookupMapping&) = delete;
  ~LookupMapping();

  /// Returns a mapping that contains `range`, or null.
  [[nodiscard]] std::shared_ptr<const FileMapping> around(Volume& volume, Extent range);

  static void release_all();

 private:
  /// Guarded by the mutex of the process-wide list of these mappings.
  std::shared_ptr<const FileMapping> mapping_;
};

}  // namespace sluice::detail
