#pragma once

#include "kernels/conversion.hpp"

// The kernel that packs, unpacks, transposes and converts.
//
// Threads are numbered along a loop nest. The innermost loop takes at most a few dozen steps along
// the destination's smallest stride, and the other loops follow in the source's stride order. So
// the stores of neighbouring threads coalesce, and a team fully uses the cache lines that it loads.
namespace sluice::detail::kernels {

struct Loop {
  bool operator==(const Loop&) const = default;

  u64 count;
  /// Strides, in bytes.
  u64 to;
  u64 from;
};

/// The arguments of one launch: several copies of the same shape.
struct CopyArguments {
  static constexpr u32 max_copies = 64;
  /// Eight axes, one loop within an element, and one for the outer part of the innermost loop's
  /// axis.
  static constexpr u32 max_loops = 10;
  static constexpr u32 steps_for_thread = 4;

  struct Copy {
    u8* to;
    const u8* from;
    /// As `StridedCopy::error_offset`: receives the lowest stored-side offset of an element that
    /// does not fit.
    u64* error_offset;
  };

  Array<Loop, max_loops> loops;
  u32 loop_count;
  /// The product of the loops' counts.
  u32 steps;
  /// The first and the last loop together traverse one axis, which has this extent.
  u32 split_extent;
  u32 teams_for_copy;
  /// The size that a step copies: 1, 2, 4, 8 or 16 aligned bytes. 0 means that a step converts one
  /// element.
  u32 unit_bytes;
  bool is_destination_stored;
  Conversion conversion;
  Array<Copy, max_copies> copies;
};

struct alignas(16) TwoWords {
  u64 low;
  u64 high;
};

/// One thread's steps. They are interleaved, so that their loads overlap.
struct CopySteps {
  static constexpr u32 count = CopyArguments::steps_for_thread;

  SLUICE_PORTABLE CopySteps(const CopyArguments& arguments, u32 first) {
    Array<u32, count> rest{};
    Array<u32, count> innermost{};
    for (u32 step = 0; step < count; ++step) {
      rest[step] = first + step * team_size;
      is_inside[step] = rest[step] < arguments.steps;
    }
    for (u32 level = 0; level + 1 < arguments.loop_count; ++level) {
      const Loop& loop = arguments.loops[level];
      for (u32 step = 0; step < count; ++step) {
        const u32 index = rest[step] % static_cast<u32>(loop.count);
        rest[step] /= static_cast<u32>(loop.count);
        if (level == 0) innermost[step] = index;
        advance(step, loop, index);
      }
    }
    for (u32 step = 0; step < count; ++step) {
      advance(step, arguments.loops[arguments.loop_count - 1], rest[step]);
      is_inside[step] &=
          rest[step] * arguments.loops[0].count + innermost[step] < arguments.split_extent;
    }
  }

  SLUICE_PORTABLE void advance(u32 step, const Loop& loop, u32 index) {
    to[step] += index * loop.to;
    from[step] += index * loop.from;
  }

  template <class Unit>
  SLUICE_PORTABLE void copy(const CopyArguments::Copy& memory) const {
    Array<Unit, count> values{};
    for (u32 step = 0; step < count; ++step) {
      if (is_inside[step]) values[step] = *reinterpret_cast<const Unit*>(memory.from + from[step]);
    }
    for (u32 step = 0; step < count; ++step) {
      if (is_inside[step]) *reinterpret_cast<Unit*>(memory.to + to[step]) = values[step];
    }
  }

  Array<u64, count> to{};
  Array<u64, count> from{};
  Array<bool, count> is_inside{};
};

template <class Team>
SLUICE_PORTABLE void strided_copy(const Team& team, const CopyArguments& arguments) {
  const CopyArguments::Copy& memory = arguments.copies[team.number / arguments.teams_for_copy];
  const u32 first = team.number % arguments.teams_for_copy * team_size * CopySteps::count;
  team.each([&](u32 thread) {
    const CopySteps steps(arguments, first + thread);
    switch (arguments.unit_bytes) {
      case 1: return steps.copy<u8>(memory);
      case 2: return steps.copy<u16>(memory);
      case 4: return steps.copy<u32>(memory);
      case 8: return steps.copy<u64>(memory);
      case 16: return steps.copy<TwoWords>(memory);
      default: break;
    }
    SLUICE_UNROLLED
    for (u32 step = 0; step < CopySteps::count; ++step) {
      const u64 to = steps.to[step];
      const u64 from = steps.from[step];
      if (steps.is_inside[step] &&
          !convert(arguments.conversion, memory.to + to, memory.from + from))
        team.atomic_min(memory.error_offset, arguments.is_destination_stored ? to : from);
    }
  });
}

}  // namespace sluice::detail::kernels
