// The stages on the CPU. Values are converted by the kernels' own code, but memory is traversed in
// an order that suits CPU caches, and checksums come from xxHash.

#include <bit>
#include <cstring>

#include "base/cpu_cache.hpp"
#include "codecs/checksums.hpp"
#include "codecs/conversions.hpp"
#include "codecs/stages.hpp"

namespace sluice::detail {
namespace {

using kernels::Loop;

/// Two loops of a copy. The destination has its smaller stride along `across`, and the source along
/// `down`.
struct Plane {
  Loop across;
  Loop down;
};

/// Picks two loops of `all` as the plane, and calls `visit` with each plane's destination and
/// source offsets.
template <class Visit>
void for_each_plane(CopyLoops all, const Visit& visit) {
  auto& loops = all.loops;
  if (all.count > 2) {
    std::swap(loops[1],
              *std::ranges::min_element(&loops[1], &loops[0] + all.count, {}, &Loop::from));
  }
  IndexBox outer;
  Index to{};
  Index from{};
  for (unsigned level = 2; level < all.count; ++level) {
    outer.extents[max_rank - level] = loops[level].count;
    to[max_rank - level] = loops[level].to;
    from[max_rank - level] = loops[level].from;
  }
  outer.for_each(all_ones, [&](const Index& index) {
    visit(Plane{loops[0], loops[1]}, offset_by(to, index), offset_by(from, index));
  });
}

template <std::size_t bytes>
void gather(std::byte* to, const std::byte* from, Loop loop) {
  for (std::size_t step = 0; step < loop.count; ++step)
    std::memcpy(to + step * loop.to, from + step * loop.from, bytes);
}

/// Copies in bands of a few rows, so that each source cache line is fully used while it is cached.
/// The destination is not cached, so it is prefetched one band ahead and stored in whole lines.
template <std::size_t bytes>
void copy_plane(std::byte* to, const std::byte* from, const Plane plane) {
  constexpr std::size_t square = cache_line / bytes;
  const auto [across, down] = plane;
  for (std::size_t top = 0; top < down.count; top += square) {
    const std::size_t bottom = std::min(top + square, down.count);
    for (std::size_t left = 0; left < across.count; left += square) {
      const std::size_t width = std::min(square, across.count - left);
      for (std::size_t row = top; row < bottom; ++row) {
        std::byte* out = to + row * down.to + left * across.to;
        const std::byte* in = from + row * down.from + left * across.from;
        if (row + square < down.count) __builtin_prefetch(out + square * down.to, 1, 2);
        if (width < square || across.to != bytes) {
          gather<bytes>(out, in, {width, across.to, across.from});
          continue;
        }
        std::array<std::byte, cache_line> line;
        gather<bytes>(line.data(), in, {square, bytes, across.from});
        std::memcpy(out, line.data(), line.size());
      }
    }
  }
}

void copy_unchanged(const StridedCopy& copy) {
  static constexpr std::array by_size{copy_plane<1>, copy_plane<2>, copy_plane<4>, copy_plane<8>,
                                      copy_plane<16>};
  const CopyLoops loops(copy);
  const std::uint64_t run = loops.run_bytes;
  for_each_plane(loops, [&](Plane plane, std::uint64_t to, std::uint64_t from) {
    if (run <= 16 && std::has_single_bit(run))
      return by_size[std::countr_zero(run)](copy.to + to, copy.from + from, plane);
    const auto [across, down] = plane;
    for (std::size_t row = 0; row < down.count; ++row, to += down.to, from += down.from) {
      for (std::size_t step = 0; step < across.count; ++step)
        std::memcpy(copy.to + to + step * across.to, copy.from + from + step * across.from, run);
    }
  });
}

/// If `types` names the source and destination types, the compiler removes most of the conversion's
/// branches.
template <ValueType... types>
[[gnu::flatten]] void convert_plane(const StridedCopy& copy, Direction direction, Plane plane,
                                    std::uint64_t to, std::uint64_t from) {
  kernels::Conversion how = *copy.conversion;
  if constexpr (sizeof...(types) > 0) {
    constexpr std::array formats{number_format(types)...};
    how.from = formats[0];
    how.to = formats[1];
    how.changes_number = formats[0] != formats[1];
    how.is_from_big_endian = how.unpacks = false;
  }
  auto* const out = reinterpret_cast<kernels::u8*>(copy.to);
  const auto* const in = reinterpret_cast<const kernels::u8*>(copy.from);
  const auto [across, down] = plane;
  // A transposition proceeds in strips, so that a strip's source cache lines stay cached from row
  // to row.
  const std::size_t strip = down.count > 1 && down.from < across.from ? 32 : across.count;
  std::uint64_t error_offset = no_error_offset;
  for (std::size_t left = 0; left < across.count; left += strip) {
    const std::size_t right = std::min(left + strip, across.count);
    for (std::size_t row = 0; row < down.count; ++row) {
      for (std::size_t step = left; step < right; ++step) {
        const std::uint64_t at_to = to + row * down.to + step * across.to;
        const std::uint64_t at_from = from + row * down.from + step * across.from;
        if (!kernels::convert(how, out + at_to, in + at_from)) [[unlikely]]
          error_offset = std::min(error_offset, direction == Direction::write ? at_to : at_from);
      }
    }
  }
  if (error_offset != no_error_offset)
    *copy.error_offset = std::min(*copy.error_offset, error_offset);
}

struct KnownConversion {
  kernels::NumberFormat from;
  kernels::NumberFormat to;
  decltype(&convert_plane<>) convert;
};

template <ValueType from, ValueType to>
constexpr KnownConversion known{number_format(from), number_format(to), convert_plane<from, to>};

void convert_all(const StridedCopy& copy, Direction direction) {
  using enum ValueType;
  static constexpr std::array usual{
      known<float32, float64>, known<float64, float32>,  known<float32, float32>,
      known<float64, float64>, known<bfloat16, float32>, known<float32, bfloat16>,
      known<float16, float32>, known<float32, float16>,  known<int32, int64>,
      known<int64, int32>,     known<uint8, float32>,    known<int16, float32>};
  const auto* found = std::ranges::find_if(usual, [&](const KnownConversion& one) {
    return one.from == copy.conversion->from && one.to == copy.conversion->to;
  });
  const bool is_usual =
      found != usual.end() && !copy.conversion->is_from_big_endian && !copy.conversion->unpacks;
  const auto convert = is_usual ? found->convert : convert_plane<>;
  for_each_plane(CopyLoops(copy), [&](Plane plane, std::uint64_t to, std::uint64_t from) {
    convert(copy, direction, plane, to, from);
  });
}

void take_checksums(const StageWork& work) {
  for (const kernels::BlockRuns& all : work.checksums) {
    for (std::uint64_t index = 0, count = all.blocks(); index < count; ++index) {
      const kernels::Block block = kernels::block_of(all, index);
      all.checksums[index] = checksum(block.bytes, block.size, block.number);
    }
  }
}

}  // namespace

CopyLoops::CopyLoops(const StridedCopy& copy)
    : run_bytes(copy.conversion == nullptr ? copy.to_layout.element_bytes : 0) {
  loops.fill({1, 0, 0});
  for (const unsigned axis : axes_by_stride(copy.to_layout)) {
    const Loop next{copy.to_layout.extents[axis], copy.to_layout.strides[axis],
                    copy.from_layout.strides[axis]};
    Loop& last = loops[std::max(count, 1U) - 1];
    if (next.count == 1) break;
    if (count == 0 && next.to == run_bytes && next.from == run_bytes) {
      run_bytes *= next.count;
    } else if (count > 0 && next.to == last.count * last.to &&
               next.from == last.count * last.from) {
      last.count *= next.count;
    } else {
      loops[count++] = next;
    }
  }
}

void run_on_host(const StageWork& work) {
  if (work.direction == Direction::read) take_checksums(work);
  for (const StridedCopy& copy : work.copies)
    copy.conversion != nullptr ? convert_all(copy, work.direction) : copy_unchanged(copy);
  if (work.direction == Direction::write) take_checksums(work);
}

}  // namespace sluice::detail
