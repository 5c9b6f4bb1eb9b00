#pragma once

#include <cstddef>

// What Sluice keeps between requests, for the whole process.
namespace sluice {

inline constexpr std::size_t default_pinned_limit = std::size_t{256} << 20;
inline constexpr std::size_t min_pinned_limit = std::size_t{2} << 20;

/// Caps the memory that Sluice pins for itself. Requests queue up rather than exceed it.
void set_pinned_limit(std::size_t bytes);
[[nodiscard]] std::size_t pinned_limit();
/// What counts against the cap right now. A `Registration` or a `Buffer` does not.
[[nodiscard]] std::size_t pinned_bytes();

/// Frees idle staging memory, streams and copy threads; the next request sets them up again.
/// Call it before resetting a device.
void release_idle_resources();

}  // namespace sluice
