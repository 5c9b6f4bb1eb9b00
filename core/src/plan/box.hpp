#pragma once

#include <array>
#include <cstdint>

#include <sluice/shaped_span.hpp>

#include "base/sizes.hpp"
#include "memory/runtime.hpp"

namespace sluice::detail {

/// The values of a strided array, counted off in the order in which they are stored.
class Box {
 public:
  Box() = default;
  /// Throws if two values share their memory.
  explicit Box(const Shape& shape);

  [[nodiscard]] bool has_gaps() const { return rank_ > 0; }
  /// The bytes that lie together in memory.
  [[nodiscard]] std::size_t row_bytes() const { return row_bytes_; }
  /// From the first value to the end of the last.
  [[nodiscard]] std::size_t reach() const;

  /// As much of the start of `part` as one pitched copy can take. `part` counts stored bytes.
  [[nodiscard]] Pitched first_block(std::byte* origin, Extent part) const;

 private:
  struct Axis {
    std::size_t count;
    std::size_t pitch;
  };
  void require_no_aliases(std::size_t value_size) const;
  /// Of a stored byte, from the first value.
  [[nodiscard]] std::size_t offset_of(std::uint64_t position) const;

  std::size_t row_bytes_ = 0;
  /// The axes around a row, from the inside out.
  std::array<Axis, max_rank> axes_;
  unsigned rank_ = 0;
};

}  // namespace sluice::detail
