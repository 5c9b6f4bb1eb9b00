#pragma once

// A cooperative copy for a coalesced group, in which each thread has its own range to copy.

#include <cstring>

#include <sluice/cache/coalesced_group.hpp>
#include <sluice/kernel/bounce_copy.hpp>

namespace sluice::detail {

/// One thread's copy.
struct ThreadCopy {
  /// Whether both addresses and the size are multiples of `sizeof(Unit)`.
  template <class Unit>
  SLUICE_FUNCTION bool is_aligned_to() const {
    const std::uintptr_t bits =
        reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from) | size;
    return bits % sizeof(Unit) == 0;
  }

  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::uint32_t size = 0;
};

template <class Unit>
SLUICE_FUNCTION void copy_by(ThreadCopy copy) {
  // memcpy avoids aliasing violations, because the bytes may belong to any type.
  for (std::uint32_t at = 0; at < copy.size; at += sizeof(Unit)) {
    memcpy(__builtin_assume_aligned(copy.to + at, sizeof(Unit)),
           __builtin_assume_aligned(copy.from + at, sizeof(Unit)), sizeof(Unit));
  }
}

SLUICE_FUNCTION void copy_per_thread(ThreadCopy copy) {
#if SLUICE_ON_DEVICE
  if (copy.is_aligned_to<Chunk>()) return copy_by<Chunk>(copy);
  copy.is_aligned_to<std::uint32_t>() ? copy_by<std::uint32_t>(copy) : copy_by<std::byte>(copy);
#else
  if (copy.size > 0) std::memcpy(copy.to, copy.from, copy.size);
#endif
}

/// Broadcasts the copy of `lane` to all threads of the group.
template <class Team>
SLUICE_FUNCTION ThreadCopy broadcast_copy(const Team& group, int lane, ThreadCopy own) {
  // NOLINTBEGIN(performance-no-int-to-ptr): threads exchange only numbers
  return {reinterpret_cast<std::byte*>(
              group.shuffle_from(lane, reinterpret_cast<std::uintptr_t>(own.to))),
          reinterpret_cast<const std::byte*>(
              group.shuffle_from(lane, reinterpret_cast<std::uintptr_t>(own.from))),
          group.shuffle_from(lane, own.size)};
  // NOLINTEND(performance-no-int-to-ptr)
}

/// Does the copies of all threads. A GPU is fast only with coalesced accesses, so the whole group
/// works through each long copy in turn. The caller must put a barrier before and after the call.
template <class Team>
SLUICE_FUNCTION void copy_cooperatively(const Team& group, ThreadCopy own) {
  const std::uint32_t stride = group.size() * sizeof(Chunk);
  const bool is_shared =
      own.size >= stride / 2 && own.is_aligned_to<Chunk>() && !group.is_private(own.to);
  if (!is_shared) copy_per_thread(own);

  // Each thread keeps several loads in flight, which may belong to different threads' copies.
  constexpr std::uint32_t unroll = 4;
  const std::uint32_t place = group.rank() * sizeof(Chunk);
  ThreadCopy rest;
  for (LaneSet waiting = group.ballot(is_shared); waiting || rest.size > 0;) {
    // NOLINTBEGIN(modernize-avoid-c-arrays): std::array is host-only
    Chunk chunks[unroll]{};
    std::byte* places[unroll];
    // NOLINTEND(modernize-avoid-c-arrays)
    for (std::uint32_t i = 0; i < unroll; ++i) {
      if (rest.size == 0 && waiting) {
        rest = broadcast_copy(group, waiting.first(), own);
        waiting.drop_first();
      }
      places[i] = place < rest.size ? rest.to + place : nullptr;
      if (places[i] != nullptr) chunks[i] = *reinterpret_cast<const Chunk*>(rest.from + place);
      const std::uint32_t step = rest.size < stride ? rest.size : stride;
      rest = {rest.to + step, rest.from + step, rest.size - step};
    }
    for (std::uint32_t i = 0; i < unroll; ++i) {
      if (places[i] != nullptr) *reinterpret_cast<Chunk*>(places[i]) = chunks[i];
    }
  }
}

}  // namespace sluice::detail
