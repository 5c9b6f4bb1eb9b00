#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace sluice::detail {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t gib = 1024 * mib;

inline std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t unit) {
  return value / unit + (value % unit != 0 ? 1 : 0);
}
constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) {
  return value - value % unit;
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return divide_up(value, unit) * unit;
}

inline std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// The first address at or after `pointer` that is a multiple of `unit`.
inline std::byte* align_up(std::byte* pointer, std::size_t unit) {
  return pointer + (round_up(address_of(pointer), unit) - address_of(pointer));
}

/// A range of bytes or of addresses.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] constexpr std::uint64_t end() const { return offset + size; }
  /// Returns this range without its first `bytes` bytes.
  [[nodiscard]] constexpr Extent after(std::uint64_t bytes) const {
    return {offset + bytes, size - bytes};
  }
  [[nodiscard]] constexpr bool contains(const Extent& other) const {
    return other.offset >= offset && other.end() <= end();
  }
};

/// The addresses of the whole pages that hold `size` bytes at `memory`.
inline Extent pages_around(const void* memory, std::size_t size) {
  const std::uintptr_t start = round_down(address_of(memory), page_size());
  return {start, round_up(address_of(memory) + size, page_size()) - start};
}

}  // namespace sluice::detail
