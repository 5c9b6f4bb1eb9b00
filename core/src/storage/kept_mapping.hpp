#pragma once

#include <memory>
#include <mutex>

#include "storage/held_mapping.hpp"

namespace sluice::detail {

/// The largest read that counts as a lookup. A page that has left the cache is read alone when a
/// load meets it, so longer reads are better off with `pread`.
inline constexpr std::size_t largest_lookup = 8 * kib;

/// A mapping of all of a volume for small reads at random, which a system call each would slow down
/// several times. Null unless the volume seems to be cached, and may be mapped.
[[nodiscard]] std::shared_ptr<const HeldMapping> map_for_lookups(Volume& volume);

/// Such a mapping, kept from one request to the next: it pays only once its pages have been mapped.
class KeptMapping {
 public:
  KeptMapping() = default;
  KeptMapping(const KeptMapping&) = delete;
  KeptMapping& operator=(const KeptMapping&) = delete;
  ~KeptMapping();

  /// One that holds `range`, or null.
  [[nodiscard]] std::shared_ptr<const HeldMapping> around(Volume& volume, Extent range);

  static void release_all();

 private:
  /// Guarded by the lock of the process's list.
  std::shared_ptr<const HeldMapping> mapping_;
};

}  // namespace sluice::detail
