#pragma once

#include <functional>

#include "drive/file.hpp"
#include "memory/pages.hpp"
#include "storage/cache_residency.hpp"
#include "storage/volume.hpp"

// Access to a volume's bytes through the page cache. The members of the volume are files, block
// devices, or the image files of software controllers.
namespace sluice::detail {

/// Returns false if any member is an NVMe drive under Sluice's own driver.
[[nodiscard]] bool has_page_cache(Volume& volume);
/// Whether an existing mapping may miss writes. See `FileSystem::may_map_old_copy`.
[[nodiscard]] bool may_map_old_copy(const Volume& volume);

/// A blocking move that bypasses software controllers, and accesses their image files directly. A
/// member without a file uses `Drive::move`.
void move_bypassing_emulation(Volume& volume, Command command);

// The following functions require `has_page_cache`.

/// A shared, read-only mapping, with the stripes of all members in their order.
[[nodiscard]] Pages map_range(Volume& volume, Extent range);
/// Faults in `part` of a mapping, so that it is safe to copy from. `offset` is the volume offset of
/// the start of `part`.
void fault_in(Volume& volume, const Pages& pages, Extent part, std::uint64_t offset);
/// Brings a range into the page cache, in order, so that read-ahead builds large folios.
void read_and_discard(Volume& volume, Extent range);
/// Estimates whether the byte at `offset` is cached. Takes about a microsecond.
[[nodiscard]] bool seems_cached(const Volume& volume, std::uint64_t offset);
/// Estimates how much of `size` bytes is cached, from at most 16 samples. `offset_of` converts a
/// position within these bytes to an offset in the volume.
[[nodiscard]] CacheResidency sample_cache_residency(
    const Volume& volume, std::uint64_t size,
    const std::function<std::uint64_t(std::uint64_t)>& offset_of);

// The following functions accept any volume, and examine the files that store a part of `range`.

/// Returns the files' combined stamp as of their last status query.
[[nodiscard]] Stamp last_stamp(Volume& volume, Extent range);
/// Returns the files' current combined stamp. Throws if a file no longer contains its part of
/// `range`. `was_mapped` tells whether the read copied from a mapping.
[[nodiscard]] Stamp stamp_after_read(Volume& volume, Extent range, File::StatMode how,
                                     bool was_mapped);

}  // namespace sluice::detail
