#include "formats/chunk_cache.hpp"

#include <list>
#include <map>
#include <mutex>

#include "base/process.hpp"

namespace sluice::detail {
namespace {

/// The file's address, the grid's identity, and the chunk's offset.
using ChunkKey = std::tuple<std::uintptr_t, std::uint64_t, std::uint64_t>;

ChunkKey key_of(const ChunkGrid& grid, const StoredChunk& chunk) {
  return {address_of(grid.file), grid.identity, chunk.offset};
}

struct ChunkCache {
  using Entries = std::list<std::pair<ChunkKey, CachedChunk>>;

  /// Includes the overhead of an entry, which matters for tiny chunks.
  static std::size_t cost_of(std::size_t values) { return values + 256; }

  void erase(Entries::iterator entry) {
    bytes -= cost_of(entry->second->size());
    by_key.erase(entry->first);
    by_age.erase(entry);
  }

  std::mutex mutex;
  /// The most recently used entry comes first.
  Entries by_age;
  std::map<ChunkKey, Entries::iterator> by_key;
  std::size_t bytes = 0;
};

}  // namespace

CachedChunk find_cached(const ChunkGrid& grid, const StoredChunk& chunk) {
  auto& cache = process_wide<ChunkCache>();
  const std::lock_guard lock(cache.mutex);
  const auto found = cache.by_key.find(key_of(grid, chunk));
  if (found == cache.by_key.end()) return nullptr;
  cache.by_age.splice(cache.by_age.begin(), cache.by_age, found->second);
  return found->second->second;
}

void add_to_cache(const ChunkGrid& grid, const StoredChunk& chunk, const std::byte* values) {
  const std::size_t cost = ChunkCache::cost_of(grid.chunk_bytes());
  if (cost > chunk_cache_bytes) return;
  auto copy = std::make_shared<const std::vector<std::byte>>(values, values + grid.chunk_bytes());
  auto& cache = process_wide<ChunkCache>();
  const std::lock_guard lock(cache.mutex);
  if (cache.by_key.contains(key_of(grid, chunk))) return;
  while (cache.bytes + cost > chunk_cache_bytes) cache.erase(std::prev(cache.by_age.end()));
  ChunkCache::Entries fresh{{key_of(grid, chunk), std::move(copy)}};
  cache.by_key.emplace(fresh.front().first, fresh.begin());
  cache.by_age.splice(cache.by_age.begin(), fresh);
  cache.bytes += cost;
}

void drop_cached_chunks(const OpenFile& file) {
  auto& cache = process_wide<ChunkCache>();
  const std::lock_guard lock(cache.mutex);
  auto next = cache.by_key.lower_bound({address_of(&file), 0, 0});
  while (next != cache.by_key.end() && std::get<0>(next->first) == address_of(&file))
    cache.erase((next++)->second);
}

}  // namespace sluice::detail
