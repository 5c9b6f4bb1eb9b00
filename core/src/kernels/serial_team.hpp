#pragma once

#include "kernels/primitives.hpp"

namespace sluice::detail::kernels {

/// A team that runs on one CPU thread. The tests also run the team's threads in reverse, to find
/// code that relies on their order.
template <bool is_reversed = false>
struct SerialTeam {
  template <class Work>
  void for_each(u32 count, const Work& work) const {
    for (u32 index = 0; index < count; ++index) work(is_reversed ? count - 1 - index : index);
  }
  template <class Work>
  void each(const Work& work) const {
    for_each(team_size, work);
  }
  template <class Get, class Put>
  void move_each(u32 count, const Get& get, const Put& put) const {
    for_each(count, [&](u32 index) { put(index, get(index)); });
  }

  void atomic_min(u64* word, u64 value) const {
    if (value < *word) *word = value;
  }
  void atomic_max(u32* word, u32 value) const {
    if (value > *word) *word = value;
  }
  u32 atomic_add(u32* word, u32 value) const { return (*word += value) - value; }
  void atomic_or(u32* word, u32 value) const { *word |= value; }

  u32 number;
};

}  // namespace sluice::detail::kernels
