#pragma once

#include "kernels/deflate_format.hpp"

// Builds the Huffman codes of one DEFLATE block, in integers, so that all processors agree.
namespace sluice::detail::kernels::deflate {

/// The base-2 logarithm in units of 1/256, accurate to 3 units.
SLUICE_PORTABLE u32 fixed_point_log2(u32 number) {
  const u32 whole = highest_set_bit(number);
  const u32 fraction = (number << 8 >> whole) - 256;
  return 256 * whole + fraction + (fraction * (256 - fraction) * 89 >> 16);
}

template <class Alphabet>
struct HuffmanCode {
  /// Per symbol: its count before `build`, and `length << 16 | code` afterwards.
  Array<u32, Alphabet::symbols> table;
  Array<u8, Alphabet::symbols> lengths;
};

struct HuffmanBuilder {
  /// At least two symbols must have a nonzero count.
  template <class Team, class Alphabet>
  SLUICE_PORTABLE void build(const Team& team, HuffmanCode<Alphabet>& code) {
    constexpr u32 longest = Alphabet::longest_code;
    // A symbol's rank among the used symbols, ordered by count and then by symbol.
    const auto rank_of = [&](u32 symbol) {
      const u32 count = code.table[symbol];
      u32 rarer = 0;
      for (u32 other = 0; other < Alphabet::symbols; ++other)
        rarer += code.table[other] < count + (other < symbol ? 1 : 0) ? 1 : 0;
      return rarer - (Alphabet::symbols - used_count);
    };
    team.for_each(longest + 1, [&](u32 length) {
      with_length[length] = 0;
      if (length == 0) used_count = 0;
    });
    team.for_each(Alphabet::symbols, [&](u32 symbol) {
      code.lengths[symbol] = 0;
      if (code.table[symbol] > 0)
        by_rank[team.atomic_add(&used_count, 1)] = static_cast<u16>(symbol);
    });
    // The order in `by_rank` depends on thread timing so far. Sort it, using `weights` as a
    // temporary.
    team.for_each(used_count,
                  [&](u32 entry) { weights[rank_of(by_rank[entry])] = by_rank[entry]; });
    team.for_each(used_count, [&](u32 rank) {
      by_rank[rank] = weights[rank];
      weights[rank] = static_cast<u16>(code.table[by_rank[rank]]);
    });
    team.for_each(1, [&](u32) {
      count_depths(longest);
      limit_lengths(longest);
    });
    team.for_each(used_count, [&](u32 rank) {
      u32 length = longest;
      for (u32 rest = rank; rest >= with_length[length]; --length) rest -= with_length[length];
      code.lengths[by_rank[rank]] = static_cast<u8>(length);
    });
    team.for_each(used_count, [&](u32 rank) {
      const u32 symbol = by_rank[rank];
      const u32 length = code.lengths[symbol];
      // The symbols of one length have neighbouring ranks.
      u32 first = 0;
      for (u32 longer = longest; longer > length; --longer) first += with_length[longer];
      u32 smaller = 0;
      for (u32 other = first; other < first + with_length[length]; ++other)
        smaller += by_rank[other] < symbol ? 1 : 0;
      code.table[symbol] = length << 16 | canonical_code(with_length, length, smaller);
    });
  }

  /// Counts the leaves at each depth, by Moffat and Katajainen's in-place method. An entry of
  /// `weights` is first a leaf's weight, then a node's weight, then the index of its parent, and
  /// finally its depth.
  SLUICE_PORTABLE void count_depths(u32 longest) {
    const u32 nodes = used_count - 1;
    u32 leaf = 0;
    u32 orphan = 0;
    for (u32 node = 0; node < nodes; ++node) {
      u32 sum = 0;
      for (u32 child = 0; child < 2; ++child) {
        if (leaf < used_count && (orphan == node || weights[leaf] <= weights[orphan])) {
          sum += weights[leaf++];
        } else {
          sum += weights[orphan];
          weights[orphan++] = static_cast<u16>(node);
        }
      }
      weights[node] = static_cast<u16>(sum);
    }
    weights[nodes - 1] = 0;
    with_length[1] = 2;
    for (u32 node = nodes - 1; node-- > 0;) {
      const u32 depth = weights[weights[node]] + 1;
      weights[node] = static_cast<u16>(depth);
      --with_length[min32(depth, longest)];
      with_length[min32(depth + 1, longest)] += 2;
    }
  }

  /// Clamping deep leaves to `longest` has oversubscribed the code. Each iteration makes one such
  /// leaf the sibling of a leaf with a shorter code.
  SLUICE_PORTABLE void limit_lengths(u32 longest) {
    u32 filled = 0;
    for (u32 length = 1; length <= longest; ++length)
      filled += with_length[length] << (longest - length);
    for (; filled > 1U << longest; --filled) {
      u32 length = longest - 1;
      while (with_length[length] == 0) --length;
      --with_length[length];
      with_length[length + 1] += 2;
      --with_length[longest];
    }
  }

  u32 used_count;
  CountsOfLengths with_length;
  Array<u16, LiteralsAndLengths::symbols> by_rank;
  Array<u16, LiteralsAndLengths::symbols> weights;
};

}  // namespace sluice::detail::kernels::deflate
