#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/sizes.hpp"

namespace sluice::bench {

/// One call that a thread of a workload makes.
struct Call {
  enum class Kind : std::uint8_t { read, write, sync, wait };

  [[nodiscard]] bool moves_bytes() const { return kind == Kind::read || kind == Kind::write; }

  Kind kind = Kind::read;
  /// An asynchronous call returns at once, and a later `wait` refers to it by `number`.
  bool is_async = false;
  /// True for a write that bypassed the page cache, as Sluice's writes to a file that it will
  /// commit do.
  bool is_uncached = false;
  std::uint32_t thread = 0;
  std::uint64_t number = 0;
  /// The time since the workload's start.
  std::chrono::nanoseconds time{};
  /// The call's index range in `Workload::ranges`.
  detail::Extent ranges{};
};

/// Calls on one target, in the order of their times.
struct Workload {
  [[nodiscard]] std::span<const detail::Extent> ranges_of(const Call& call) const {
    return std::span(ranges).subspan(call.ranges.offset, call.ranges.size);
  }
  [[nodiscard]] std::uint64_t bytes_of(const Call& call) const {
    std::uint64_t bytes = 0;
    for (const detail::Extent range : ranges_of(call)) bytes += range.size;
    return bytes;
  }

  std::vector<Call> calls;
  std::vector<detail::Extent> ranges;
  /// How large the target must be.
  std::uint64_t extent = 0;
};

/// Reads a Sluice trace or an fio iolog. The accessed ranges of all its files are packed into one
/// target, and keep their alignment. Throws `invalid_argument` for any other kind of file.
[[nodiscard]] Workload read_workload(const std::string& file);

/// Sorts `ranges`, and merges those that touch or overlap.
[[nodiscard]] std::vector<detail::Extent> merged(std::vector<detail::Extent> ranges);

}  // namespace sluice::bench
