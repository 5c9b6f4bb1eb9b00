#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sluice {

/// How bytes really moved, as a Receipt reports it. Path is the method that the caller asks for.
enum class Route {
  /// By plain `pread` or `pwrite` on ordinary memory, with a blocking copy for GPU memory.
  naive,
  /// Through an intermediate buffer.
  staged,
  /// Copied from a memory mapping of the file.
  mapped,
  /// Between the drive and the caller's memory, with `O_DIRECT` and Linux's driver.
  o_direct,
  /// Between the drive and host memory, with Sluice's NVMe driver.
  dma,
  /// Between the drive and GPU memory (peer-to-peer DMA), with Sluice's NVMe driver.
  p2p,
  /// Through cuFile, whose statistics counted only direct (GPUDirect Storage) transfers.
  gds,
  /// Through cuFile's bounce buffers (its compatibility mode).
  cufile_compat,
  /// Through cuFile, whose statistics counted both kinds of transfer or were not available.
  cufile_unknown,
  /// Through the software NVMe controller.
  emulated,
  /// With `O_DIRECT`, on a file system that may have used a cache anyway.
  direct_unproven,
  /// Decoded on the calling thread, or copied from the cache of decoded chunks.
  decoded,
  /// Through hipFile, with `HIPFILE_ALLOW_COMPAT_MODE=false`.
  hipfile_direct,
  /// Through hipFile's bounce buffers, with `HIPFILE_FORCE_COMPAT_MODE=true`.
  hipfile_compat,
  /// Through hipFile with neither setting, so either directly or through its bounce buffers.
  hipfile_unknown,
};

/// Every Route.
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

/// Returns the name of `route`, with a hyphen in place of the underscore, as in "o-direct".
/// @param route A route.
[[nodiscard]] std::string_view to_string(Route route);

/// The number of bytes that a transfer moved, per Route.
///
/// The code that moves the bytes fills in the receipt, so a receipt shows what happened and not
/// what was asked for. A default-constructed receipt has no bytes. For a stored array, the counts
/// are of stored bytes: compressed bytes, and whole chunks or checksum blocks.
class Receipt {
 public:
  /// Returns the number of bytes moved by all routes together.
  [[nodiscard]] std::uint64_t bytes() const noexcept;
  /// Returns the number of bytes moved by `route`.
  /// @param route A route.
  [[nodiscard]] std::uint64_t bytes(Route route) const noexcept;

  /// Returns the number of bytes that the path `direct`, `cufile` or `hipfile`, or a kernel's own
  /// I/O, could not move in place and passed through an intermediate buffer. Typical causes are
  /// misalignment, and arrays that are transposed, packed, converted or decoded.
  [[nodiscard]] std::uint64_t bounced_bytes() const noexcept { return bounced_; }
  /// Returns the number of bytes that are known to have bypassed the page cache. For cuFile, these
  /// are the bytes that it was asked to move with `O_DIRECT`.
  [[nodiscard]] std::uint64_t uncached_bytes() const noexcept { return uncached_; }
  /// Returns the route that carried the most bytes, or `std::nullopt` if no byte moved.
  [[nodiscard]] std::optional<Route> route() const noexcept;

  /// @private For Sluice's own use.
  void add(Route route, std::uint64_t bytes) noexcept {
    by_route_[static_cast<std::size_t>(route)] += bytes;
  }
  /// @private For Sluice's own use.
  void add_bounced(std::uint64_t bytes) noexcept { bounced_ += bytes; }
  /// @private For Sluice's own use.
  void add_uncached(std::uint64_t bytes) noexcept { uncached_ += bytes; }
  /// Adds all counts of `other` to this receipt, and returns this receipt.
  /// @param other The receipt to add.
  Receipt& operator+=(const Receipt& other) noexcept;

 private:
  std::array<std::uint64_t, all_routes.size()> by_route_{};
  std::uint64_t bounced_ = 0;
  std::uint64_t uncached_ = 0;
};

}  // namespace sluice
