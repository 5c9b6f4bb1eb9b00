#pragma once

#include <cstdint>
#include <memory>

#include "formats/chunk_grid.hpp"

// An LRU cache of decoded chunks of which a read needed only a part, since the next read often
// needs another part. All files of a process share one size limit.
namespace sluice::detail {

inline constexpr std::size_t chunk_cache_bytes = 128 * mib;

using CachedChunk = std::shared_ptr<const std::vector<std::byte>>;

/// Null if the chunk is not cached.
[[nodiscard]] CachedChunk find_cached(const ChunkGrid& grid, const StoredChunk& chunk);
void add_to_cache(const ChunkGrid& grid, const StoredChunk& chunk, const std::byte* values);
/// Called when a file is closed.
void drop_cached_chunks(const OpenFile& file);

}  // namespace sluice::detail
