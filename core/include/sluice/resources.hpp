#pragma once

#include <cstddef>

// The resources that Sluice keeps between requests. They are shared by the whole process.
namespace sluice {

/// The default of pinned_limit(), in bytes. In a control group with a memory limit, the default is
/// at most an eighth of that limit.
inline constexpr std::size_t default_pinned_limit = std::size_t{256} << 20;
/// The smallest limit that set_pinned_limit() accepts, in bytes.
inline constexpr std::size_t min_pinned_limit = std::size_t{2} << 20;

/// Limits the host memory that Sluice pins for its own staging buffers, for the whole process. A
/// request that would exceed the limit waits for other requests to release their buffers.
/// @param bytes The new limit.
/// @throws sluice::Error `invalid_argument` if `bytes` is less than `min_pinned_limit`.
void set_pinned_limit(std::size_t bytes);
/// Returns the current limit on the host memory that Sluice pins for its own use, in bytes.
[[nodiscard]] std::size_t pinned_limit();
/// Returns the number of bytes that now count against pinned_limit(). A Registration, a Buffer and
/// the snapshot of a checkpoint do not count.
[[nodiscard]] std::size_t pinned_bytes();

/// Frees the idle resources that Sluice keeps between requests: pinned and GPU memory, streams,
/// io_uring instances, file mappings and threads.
///
/// The next request creates what it needs again. Call this function before you reset a device.
void release_idle_resources();

}  // namespace sluice
