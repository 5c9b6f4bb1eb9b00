#pragma once

#include <functional>

#include "drive/file.hpp"
#include "memory/pages.hpp"
#include "storage/volume.hpp"
#include "storage/warmth.hpp"

// A volume's bytes as the page cache has them: those of a file, of a software controller's image,
// or of several such members.
namespace sluice::detail {

/// False if any of the bytes are on a drive that Sluice drives itself.
[[nodiscard]] bool has_page_cache(Volume& volume);
/// Whether a mapping from earlier may miss writes, as `FileSystem::may_map_old_copy` explains.
[[nodiscard]] bool may_map_old_copy(const Volume& volume);

/// A blocking move that no software controller has a part in. A drive gets its own.
void move_plainly(Volume& volume, Command command);

// These need a page cache.

/// A shared, read-only mapping, with the stripes of all members in their order.
[[nodiscard]] Pages map_range(Volume& volume, Extent range);
/// Makes `part` of a mapping, which shows the volume from `offset` on, safe to copy from.
void fault_in(Volume& volume, const Pages& pages, Extent part, std::uint64_t offset);
/// Brings a range into the page cache, in order, so that read-ahead builds large folios.
void read_and_discard(Volume& volume, Extent range);
/// A guess at whether the byte at `offset` is cached, which takes about a microsecond.
[[nodiscard]] bool seems_cached(const Volume& volume, std::uint64_t offset);
/// Judges `size` bytes by 16 of them at most. `offset_of` says where each of those is stored.
[[nodiscard]] Warmth sample_warmth(const Volume& volume, std::uint64_t size,
                                   const std::function<std::uint64_t(std::uint64_t)>& offset_of);

// These take any volume, and look at the files that have a share of `range`.

/// The files' state at their last look.
[[nodiscard]] Stamp last_stamp(Volume& volume, Extent range);
/// Their state now. Throws if one no longer has its share. `was_mapped` says that the read copied
/// from a mapping.
[[nodiscard]] Stamp stamp_after_read(Volume& volume, Extent range, File::Look how, bool was_mapped);

}  // namespace sluice::detail
