#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace sluice {

/// The direction of a transfer.
enum class Direction {
  /// From storage to memory.
  read,
  /// From memory to storage.
  write,
};

/// The method that a transfer is asked to use. The Receipt reports the Route that the bytes took.
///
/// Only `automatic` chooses between methods. Any other path either runs as named, or makes the
/// transfer throw `unavailable`. `Storage::why_unavailable()` checks a path in advance.
enum class Path {
  /// Sluice chooses for each request. It never chooses `cufile` or `hipfile`.
  automatic,
  /// One `pread` or `pwrite`, and one blocking copy for GPU memory. This is a baseline.
  naive,
  /// Through pinned buffers, with the I/O and the asynchronous copies overlapped.
  staged,
  /// Copies from a memory mapping of the file. For reads only.
  mapped,
  /// Directly to or from the caller's memory. On a file or a block device it uses `O_DIRECT` and
  /// io_uring, and needs host or pinned memory. On an NVMe controller it uses Sluice's driver.
  direct,
  /// NVIDIA's cuFile library, which is loaded at run time. For CUDA spaces only.
  cufile,
  /// AMD's hipFile library, which is loaded at run time. For `Space::hip` only, and untried.
  hipfile,
};

/// Every Path, whether or not this build and machine support it.
inline constexpr std::array all_paths{Path::automatic, Path::naive,  Path::staged, Path::mapped,
                                      Path::direct,    Path::cufile, Path::hipfile};

/// Returns whether `path` uses a GPU vendor's library, that is, cuFile or hipFile.
/// @param path A path.
[[nodiscard]] constexpr bool is_vendors(Path path) {
  return path == Path::cufile || path == Path::hipfile;
}

/// Returns the name of `path`. The name of `Path::automatic` is "auto".
/// @param path A path.
[[nodiscard]] std::string_view to_string(Path path);

/// Returns the Path that has a given name.
/// @param name A name as `to_string` returns it, in any letter case.
/// @throws sluice::Error `invalid_argument` if no path has that name.
[[nodiscard]] Path parse_path(std::string_view name);

/// Whether the paths `automatic`, `staged`, `cufile` and `hipfile` use the operating system's page
/// cache.
enum class PageCache {
  /// Use `O_DIRECT` for large reads of uncached data, and for large writes to a block device or a
  /// `Mode::replace` file. Use the page cache otherwise.
  automatic,
  /// Use the page cache. This suits a file that will be read again.
  use,
  /// Use `O_DIRECT`.
  bypass,
};

/// The largest value of `Options::threads`, `KernelOptions::threads` and `CacheOptions::threads`.
inline constexpr unsigned max_threads = 256;
/// The largest value of `Options::depth`, and the largest number of tiles in a TileRing.
inline constexpr unsigned max_depth = 4096;
/// The largest number of rows in one call of `read_batch`.
inline constexpr std::size_t max_batch = std::size_t{1} << 24;
/// The smallest nonzero value of `Options::piece`, in bytes.
inline constexpr std::size_t min_piece = 512;
/// The largest value of `Options::piece`, in bytes.
inline constexpr std::size_t max_piece = std::size_t{1} << 30;

/// The default number of tiles in a TileRing.
inline constexpr unsigned default_tiles = 3;

/// The path and the tuning parameters of a transfer, as in `{.path = Path::staged, .threads = 8}`.
///
/// Sluice chooses every number that is 0. A number outside its limits makes the call that takes the
/// options throw `invalid_argument`, before any byte moves.
struct Options {
  /// The method to use.
  Path path = Path::automatic;
  /// The maximum number of threads that work on the request, including the calling thread. At most
  /// `max_threads`.
  unsigned threads = 0;
  /// The maximum number of pieces that each thread keeps in flight. At most `max_depth`.
  unsigned depth = 0;
  /// The size in bytes of the pieces into which a large request is split, from `min_piece` to
  /// `max_piece`. With `O_DIRECT`, it is rounded up to whole blocks.
  std::size_t piece = 0;
  /// Whether the transfer uses the page cache or `O_DIRECT`.
  PageCache page_cache = PageCache::automatic;
};

}  // namespace sluice
