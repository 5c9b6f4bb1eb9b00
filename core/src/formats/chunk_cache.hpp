#pragma once

#include <cstdint>
#include <memory>

#include "formats/chunk_grid.hpp"

// The decoded chunks of which a read has taken only a part, since the next read often wants
// another. All files of a process share one limit, and the chunk that was used longest ago goes
// first.
namespace sluice::detail {

inline constexpr std::size_t chunk_cache_bytes = 128 * mib;

using CachedChunk = std::shared_ptr<const std::vector<std::byte>>;

/// Null if it is not there.
[[nodiscard]] CachedChunk find_cached(const ChunkGrid& grid, const StoredChunk& chunk);
void add_to_cache(const ChunkGrid& grid, const StoredChunk& chunk, const std::byte* values);
/// For a file that is being closed.
void drop_cached_chunks(const OpenFile& file);

}  // namespace sluice::detail
