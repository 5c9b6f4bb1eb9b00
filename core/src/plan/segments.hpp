#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/layouts.hpp"
#include "drive/io_queue.hpp"
#include "memory/runtime.hpp"

// A transfer moves a sequence of bytes, each of which has an offset in the storage and an address
// in memory. A *position* is the index of a byte in that sequence, and a *part* is a range of
// positions. The types here are lightweight views that are never expanded into full lists. The code
// that creates a view owns the tables behind it.
namespace sluice::detail {

/// The start of one entry of a list. A list ends with one extra anchor, as a sentinel.
template <class Start>
struct Anchor {
  std::uint64_t position;
  Start start;
};

template <class Start>
[[nodiscard]] const Anchor<Start>* anchor_of(std::span<const Anchor<Start>> list,
                                             std::uint64_t position) {
  return &*std::ranges::upper_bound(list, position, {}, &Anchor<Start>::position) - 1;
}

/// The storage side of a transfer: one range, rows of equal size at arbitrary offsets, or a list of
/// ranges in ascending order.
struct Ranges {
  /// The smallest range that contains all ranges.
  Extent covered;
  std::span<const std::uint64_t> rows{};
  std::size_t row_bytes = 0;
  std::span<const Anchor<std::uint64_t>> list{};

  [[nodiscard]] std::size_t count() const {
    return !rows.empty() ? rows.size() : !list.empty() ? list.size() - 1 : 1;
  }

  /// Returns the storage range of the longest prefix of `part` that is contiguous in the storage.
  [[nodiscard]] Extent first(Extent part) const {
    if (!rows.empty()) {
      const std::size_t within = part.offset % row_bytes;
      return {rows[part.offset / row_bytes] + within, std::min(part.size, row_bytes - within)};
    }
    if (list.empty()) return {covered.offset + part.offset, part.size};
    const auto* anchor = anchor_of(list, part.offset);
    return {anchor->start + (part.offset - anchor->position),
            std::min(part.size, anchor[1].position - part.offset)};
  }
};

/// The memory side of a transfer: one contiguous place, strided rows, or a list of places.
struct Places {
  /// The lowest address. `reach` is the distance from there to the end of the highest place.
  std::byte* origin = nullptr;
  std::size_t reach = 0;
  /// The layout of the rows, as returned by `as_rows`.
  const StridedLayout* rows = nullptr;
  /// Adjacent places are not merged, since one GPU copy cannot span two allocations.
  std::span<const Anchor<std::byte*>> list{};

  /// `rows` must outlive the result.
  [[nodiscard]] static Places in(const StridedLayout& rows, std::byte* origin) {
    return {origin, rows.reach(), rows.rank > 0 ? &rows : nullptr};
  }

  [[nodiscard]] bool is_one() const { return rows == nullptr && list.empty(); }

  /// Returns the memory of the longest prefix of `part` that one pitched copy can move.
  [[nodiscard]] PitchedCopy first(Extent part) const {
    if (rows != nullptr) return first_block(part);
    if (list.empty()) return {origin + part.offset, part.size};
    const auto* anchor = anchor_of(list, part.offset);
    return {anchor->start + (part.offset - anchor->position),
            std::min(part.size, anchor[1].position - part.offset)};
  }
  [[nodiscard]] PitchedCopy first_block(Extent part) const;
};

struct Segments {
  std::uint64_t size = 0;
  Ranges ranges;
  Places places;

  [[nodiscard]] static Segments one(std::byte* memory, Extent range) {
    return {range.size, {range}, {memory, range.size}};
  }

  [[nodiscard]] Extent whole() const { return {0, size}; }
  [[nodiscard]] bool is_one_range(Extent part) const {
    return ranges.first(part).size == part.size;
  }
  [[nodiscard]] bool is_one_place(Extent part) const {
    return places.first(part).width == part.size;
  }
  /// Returns a range of the storage that contains all of `part`.
  [[nodiscard]] Extent covered(Extent part) const {
    return is_one_range(part) ? ranges.first(part) : ranges.covered;
  }
  [[nodiscard]] std::uint64_t mean_range(Extent part) const {
    return is_one_range(part) ? part.size : size / ranges.count();
  }
  [[nodiscard]] std::uint64_t mean_place(Extent part) const {
    if (is_one_place(part)) return part.size;
    return places.rows != nullptr ? places.rows->element_bytes : size / (places.list.size() - 1);
  }

  /// Returns the longest prefix of `part` that is contiguous both in the storage and in memory.
  [[nodiscard]] Command first_run(Direction direction, Extent part) const {
    const Extent range = ranges.first(part);
    const PitchedCopy block = places.first({part.offset, range.size});
    return {direction, block.start, block.width, range.offset};
  }

  /// Calls `visit(position, range)` for each contiguous storage range of `part`.
  template <class Visit>
  void for_each_range(Extent part, const Visit& visit) const {
    while (part.size > 0) {
      const Extent range = ranges.first(part);
      visit(part.offset, range);
      part = part.after(range.size);
    }
  }

  /// Calls `visit(position, block)` for each pitched block of memory of `part`.
  template <class Visit>
  void for_each_block(Extent part, const Visit& visit) const {
    while (part.size > 0) {
      const PitchedCopy block = places.first(part);
      visit(part.offset, block);
      part = part.after(block.bytes());
    }
  }

  /// Calls `visit(subpart, address)` for each subrange of `part` that is contiguous in memory.
  template <class Visit>
  void for_each_place(Extent part, const Visit& visit) const {
    for_each_block(part, [&](std::uint64_t position, const PitchedCopy& block) {
      block.for_each_row([&](std::byte* row, std::size_t before) {
        visit(Extent{position + before, block.width}, row);
      });
    });
  }

  template <class Visit>
  void for_each_run(Direction direction, Extent part, const Visit& visit) const {
    for_each_range(part, [&](std::uint64_t position, Extent range) {
      for_each_place({position, range.size}, [&](Extent place, std::byte* memory) {
        visit(Command{direction, memory, place.size, range.offset + (place.offset - position)});
      });
    });
  }
};

}  // namespace sluice::detail
