#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace sluice {

enum class Direction { read, write };

/// How bytes travel. A named path runs as named or is unavailable; only `automatic` chooses.
enum class Path { automatic, naive, staged, mapped, direct, cufile, hipfile };

inline constexpr std::array all_paths{Path::automatic, Path::naive,  Path::staged, Path::mapped,
                                      Path::direct,    Path::cufile, Path::hipfile};

/// Whether a GPU vendor's own library moves the bytes.
[[nodiscard]] constexpr bool is_vendors(Path path) {
  return path == Path::cufile || path == Path::hipfile;
}

/// `Path::automatic` is spelled "auto".
[[nodiscard]] std::string_view to_string(Path path);
/// The inverse of `to_string`, in any letter case.
[[nodiscard]] Path parse_path(std::string_view name);

/// Whether `auto`, `staged` and a vendor's path go through the page cache.
enum class PageCache {
  automatic,  ///< bypass it for large reads of uncached data, and large writes bound for the drive
  use,
  bypass,
};

inline constexpr unsigned max_threads = 256;
inline constexpr unsigned max_depth = 4096;
/// Rows in one `read_batch`.
inline constexpr std::size_t max_batch = std::size_t{1} << 24;
inline constexpr std::size_t min_piece = 512;
inline constexpr std::size_t max_piece = std::size_t{1} << 30;

/// Of a `TileRing`.
inline constexpr unsigned default_tiles = 3;

/// Zero leaves a number to Sluice.
struct Options {
  Path path = Path::automatic;
  /// The most threads that work on the request, the caller's included.
  unsigned threads = 0;
  /// The most pieces that each thread keeps under way.
  unsigned depth = 0;
  /// The bytes that a large request is cut into.
  std::size_t piece = 0;
  PageCache page_cache = PageCache::automatic;
};

}  // namespace sluice
