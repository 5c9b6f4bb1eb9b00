#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sluice {

/// The way that bytes really went.
enum class Route {
  naive,            ///< plain pread or pwrite on ordinary memory, and a blocking copy for a GPU
  staged,           ///< through a buffer on the way
  mapped,           ///< copied out of a mapping of the file
  o_direct,         ///< between the drive and the caller's memory, by Linux's driver
  dma,              ///< between the drive and host memory, by Sluice's queue engine
  p2p,              ///< between the drive and a device's memory
  gds,              ///< cuFile, which counted only direct transfers
  cufile_compat,    ///< cuFile, through its own bounce buffers
  cufile_unknown,   ///< cuFile, which did not say how
  emulated,         ///< served by the software controller
  direct_unproven,  ///< with O_DIRECT, on a file system that may have used a cache all the same
  decoded,          ///< decoded on one thread, or out of the cache of decoded chunks
  hipfile_direct,   ///< hipFile, which was forbidden to fall back
  hipfile_compat,   ///< hipFile, which was told to use its own bounce buffers
  hipfile_unknown,  ///< hipFile, which may have done either
};

inline constexpr std::array all_routes{Route::naive,
                                       Route::staged,
                                       Route::mapped,
                                       Route::o_direct,
                                       Route::dma,
                                       Route::p2p,
                                       Route::gds,
                                       Route::cufile_compat,
                                       Route::cufile_unknown,
                                       Route::emulated,
                                       Route::direct_unproven,
                                       Route::decoded,
                                       Route::hipfile_direct,
                                       Route::hipfile_compat,
                                       Route::hipfile_unknown};

[[nodiscard]] std::string_view to_string(Route route);

/// What a transfer did, filled in by the code that moved the bytes.
class Receipt {
 public:
  [[nodiscard]] std::uint64_t bytes() const noexcept;
  [[nodiscard]] std::uint64_t bytes(Route route) const noexcept;
  /// Bytes that `direct` or a vendor's path could not move in place, because of alignment.
  [[nodiscard]] std::uint64_t bounced_bytes() const noexcept { return bounced_; }
  /// Bytes that are known to have gone past the page cache. For cuFile: that it was told to move
  /// so.
  [[nodiscard]] std::uint64_t uncached_bytes() const noexcept { return uncached_; }
  /// The route that carried most; nothing for an empty transfer.
  [[nodiscard]] std::optional<Route> route() const noexcept;

  void add(Route route, std::uint64_t bytes) noexcept {
    by_route_[static_cast<std::size_t>(route)] += bytes;
  }
  void add_bounced(std::uint64_t bytes) noexcept { bounced_ += bytes; }
  void add_uncached(std::uint64_t bytes) noexcept { uncached_ += bytes; }
  Receipt& operator+=(const Receipt& other) noexcept;

 private:
  std::array<std::uint64_t, all_routes.size()> by_route_{};
  std::uint64_t bounced_ = 0;
  std::uint64_t uncached_ = 0;
};

}  // namespace sluice
