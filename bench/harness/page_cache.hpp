#pragma once

#include <cstdint>
#include <optional>

#include <sluice/storage.hpp>

#include "base/sizes.hpp"
#include "drive/file_system.hpp"

namespace sluice::bench {

/// False for a drive that Sluice drives itself. The software controller has its image's.
[[nodiscard]] bool has_page_cache(const Storage& storage);

/// The share of `range` in the page cache. Nothing where the kernel would not tell the truth:
/// it claims all of a file that the user neither owns nor may write, and needs a mapping.
[[nodiscard]] std::optional<double> cached_fraction(const Storage& storage, detail::Extent range);

/// Reads `range` into the target's page cache, which it must have, unless it is known to be there.
void load_into_cache(const Storage& storage, detail::Extent range);

/// Waits for the pages that the kernel is reading ahead of a read that ended at `offset`. While
/// they are under way, an eviction passes them over and `cached_fraction` does not see them.
void await_read_ahead(const Storage& storage, std::uint64_t offset);

/// Asks the kernel to drop the whole file. Only `storage_read_bytes` shows whether it did.
void evict_from_cache(const Storage& storage);

/// What the kernel has read from storage for this process so far.
[[nodiscard]] std::uint64_t storage_read_bytes();

using ReadCount = detail::FileSystem::ReadCount;
/// What that count is worth for this target.
[[nodiscard]] ReadCount read_count_of(const Storage& storage);

}  // namespace sluice::bench
