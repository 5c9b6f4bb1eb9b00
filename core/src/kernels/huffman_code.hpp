#pragma once

#include "kernels/deflate_format.hpp"

// Builds the Huffman codes of one DEFLATE block, in integers, so that all processors agree.
namespace sluice::detail::kernels::deflate {

/// In 256ths of a bit, and right to within three of those.
SLUICE_PORTABLE u32 fine_log2(u32 number) {
  const u32 whole = highest_set_bit(number);
  const u32 fraction = (number << 8 >> whole) - 256;
  return 256 * whole + fraction + (fraction * (256 - fraction) * 89 >> 16);
}

template <class Alphabet>
struct HuffmanCode {
  /// For each symbol its count, and once it is built its code, with the length from bit 16 on.
  Array<u32, Alphabet::symbols> table;
  Array<u8, Alphabet::symbols> lengths;
};

struct HuffmanBuilder {
  /// Two or more symbols are in use.
  template <class Team, class Alphabet>
  SLUICE_PORTABLE void build(const Team& team, HuffmanCode<Alphabet>& code) {
    constexpr u32 longest = Alphabet::longest_code;
    // How many symbols are rarer. The order of `used` is chance, and counts for nothing.
    const auto rank_of = [&](u32 symbol) {
      const u32 key = code.table[symbol] << 9 | symbol;
      return count_used([&](u32 other) { return (code.table[other] << 9 | other) < key; });
    };
    team.for_each(longest + 1, [&](u32 length) {
      with_length[length] = 0;
      if (length == 0) used_count = 0;
    });
    team.for_each(Alphabet::symbols, [&](u32 symbol) {
      code.lengths[symbol] = 0;
      if (code.table[symbol] > 0) used[team.atomic_add(&used_count, 1)] = static_cast<u16>(symbol);
    });
    team.for_each(used_count, [&](u32 entry) {
      weights[rank_of(used[entry])] = static_cast<u16>(code.table[used[entry]]);
    });
    team.for_each(1, [&](u32) {
      count_depths(longest);
      limit_lengths(longest);
    });
    team.for_each(used_count, [&](u32 entry) {
      u32 length = longest;
      for (u32 rank = rank_of(used[entry]); rank >= with_length[length]; --length)
        rank -= with_length[length];
      code.lengths[used[entry]] = static_cast<u8>(length);
    });
    team.for_each(used_count, [&](u32 entry) {
      const u32 symbol = used[entry];
      const u32 length = code.lengths[symbol];
      const u32 rank =
          count_used([&](u32 other) { return other < symbol && code.lengths[other] == length; });
      code.table[symbol] = length << 16 | canonical_code(with_length, length, rank);
    });
  }

  template <class Test>
  SLUICE_PORTABLE u32 count_used(const Test& holds) const {
    u32 count = 0;
    for (u32 entry = 0; entry < used_count; ++entry) count += holds(used[entry]) ? 1 : 0;
    return count;
  }

  /// Moffat and Katajainen's method. An entry of `weights` is first a leaf's weight, then a node's
  /// weight, then the number of its parent, and last its depth.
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
      --with_length[lesser32(depth, longest)];
      with_length[lesser32(depth + 1, longest)] += 2;
    }
  }

  /// Leaves that were too deep have overfilled the code. Each turn pairs one with a shorter code.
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
  Array<u16, LiteralsAndLengths::symbols> used;
  Array<u16, LiteralsAndLengths::symbols> weights;
};

}  // namespace sluice::detail::kernels::deflate
