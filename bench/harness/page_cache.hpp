#pragma once

#include <cstdint>
#include <optional>

#include <sluice/storage.hpp>

#include "base/sizes.hpp"
#include "drive/file_system.hpp"

namespace sluice::bench {

/// False for an `nvme:` drive. The emulated controller uses the page cache of its image file.
[[nodiscard]] bool has_page_cache(const Storage& storage);

/// The fraction of `range` that is in the page cache. Empty if the file cannot be mapped, or if the
/// user neither owns it nor may write it: the kernel then reports every page as cached.
[[nodiscard]] std::optional<double> cached_fraction(const Storage& storage, detail::Extent range);

/// Reads `range` into the page cache, unless it is known to be cached. The target must have a page
/// cache.
void load_into_cache(const Storage& storage, detail::Extent range);

/// Waits for the kernel's read-ahead after a read that ended at `offset`. An eviction skips pages
/// that are still in flight, and `cached_fraction` does not count them.
void await_read_ahead(const Storage& storage, std::uint64_t offset);

/// Asks the kernel to drop the whole file from the page cache. Only `storage_read_bytes` shows
/// whether it did.
void evict_from_cache(const Storage& storage);

/// The bytes that the kernel has read from storage for this process so far.
[[nodiscard]] std::uint64_t storage_read_bytes();

using ReadCount = detail::FileSystem::ReadCount;
/// How far `storage_read_bytes` can be trusted for this target.
[[nodiscard]] ReadCount read_count_of(const Storage& storage);

}  // namespace sluice::bench
