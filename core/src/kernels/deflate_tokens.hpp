#pragma once

#include "kernels/deflate_format.hpp"

// A block's literals and matches, as the encoder keeps them in shared memory. No match extends past
// the end of its share. A *run* is a match at distance 1, and every other match is *far*.
namespace sluice::detail::kernels::deflate {

/// Each thread owns one row of `PlaneBytes`, which is half of a share.
inline constexpr u32 row_bytes = block_bytes / team_size;
inline constexpr u32 mask_words_in_row = row_bytes / 32;

/// A 4-bit mask of the bytes in which the two words are equal.
SLUICE_PORTABLE u32 equal_bytes(u32 one, u32 other) {
  const u32 different = one ^ other;
  const u32 zeros = ~(((different & 0x7f7f7f7f) + 0x7f7f7f7f) | different) & 0x80808080;
  return zeros * 0x00204081 >> 28;
}

/// The bits of the mask word number `word` that stand for the bytes in [first, end).
SLUICE_PORTABLE u32 bits_between(u32 word, u32 first, u32 end) {
  const auto below = [&](u32 index) {
    return static_cast<u32>(bit(min32(index - min32(index, 32 * word), 32)) - 1);
  };
  return below(end) & ~below(first);
}

struct Tokens {
  /// The mask of all bytes of each match except its first.
  SLUICE_PORTABLE u32& continues(u32 word) { return masks[word]; }
  /// The mask of the first byte of each far match. That byte and the next one hold the match's
  /// distance.
  SLUICE_PORTABLE u32& far(u32 word) { return masks[mask_words + word]; }

  /// Sets `continues` for the repeats in a thread's row: the bytes that equal their predecessor.
  /// Returns their number.
  SLUICE_PORTABLE u32 mark_repeats(u32 thread, u32 size) {
    const u32 first = thread * row_bytes / 4;
    u32 previous = thread > 0 ? bytes.word(first - 1) : 0;
    u32 count = 0;
    for (u32 part = 0; part < mask_words_in_row; ++part) {
      const u32 word = thread * mask_words_in_row + part;
      u32 repeats = 0;
      SLUICE_UNROLLED
      for (u32 step = 0; step < 8; ++step) {
        const u32 own = bytes.word(first + 8 * part + step);
        repeats |= equal_bytes(own, own << 8 | previous >> 24) << 4 * step;
        previous = own;
      }
      repeats &= bits_between(word, thread / 2 * share_bytes + 1, size);
      continues(word) = repeats;
      far(word) = 0;
      count += count_set_bits(repeats);
    }
    return count;
  }

  /// Turns three or more consecutive repeats into a run.
  SLUICE_PORTABLE void keep_runs(u32 share) {
    u32 before = 0;
    for (u32 word = share * mask_words_in_share; word < (share + 1) * mask_words_in_share; ++word) {
      const u32 own = continues(word);
      const u64 all = u64{continues_after(word)} << 34 | u64{own} << 2 | before >> 30;
      const u64 firsts = all & all >> 1 & all >> 2;
      continues(word) = static_cast<u32>(firsts >> 1 | firsts);
      before = own;
    }
  }

  /// Combines a share's far matches and runs. On entry, `far` marks all bytes of the far matches,
  /// and `continues` marks the repeats. No run starts at the byte after a far match.
  SLUICE_PORTABLE void add_runs_to_far(u32 share) {
    const auto for_each_word = [&](const auto& change) {
      u32 before = 0;
      for (u32 word = share * mask_words_in_share; word < (share + 1) * mask_words_in_share;
           ++word) {
        const u32 covered = far(word);
        change(word, covered, covered << 1 | before >> 31);
        before = covered;
      }
    };
    for_each_word(
        [&](u32 word, u32 covered, u32 follows) { continues(word) &= ~(covered | follows); });
    keep_runs(share);
    for_each_word([&](u32 word, u32 covered, u32 follows) {
      continues(word) |= covered & follows;
      far(word) = covered & ~follows;
    });
  }

  SLUICE_PORTABLE u32 continues_after(u32 word) {
    return (word + 1) % mask_words_in_share > 0 ? continues(word + 1) : 0;
  }

  /// Calls `match` with the length and the distance of the match that begins at `start`.
  template <class Match>
  SLUICE_PORTABLE void visit_match(u32 start, const Match& match) {
    u32 word = (start + 1) / 32;
    u32 ends = ~continues(word) & ~0U << (start + 1) % 32;
    while (ends == 0) ends = ~continues_after(word++);
    const bool is_far = (far(start / 32) >> start % 32 & 1) != 0;
    match(coded_length(32 * word + lowest_set_bit(ends) - start),
          is_far ? coded_distance(bytes.four_at(start) & 0xffff) : Coded{});
  }

  struct Starts {
    u32 literals;
    u32 matches;
  };
  SLUICE_PORTABLE Starts starts_in(u32 word, u32 size) {
    const u32 all = ~continues(word) & bits_between(word, 0, size);
    const u32 continued = continues(word) >> 1 | continues_after(word) << 31;
    return {all & ~continued, all & continued};
  }

  /// Visits the tokens that begin in the first `words` mask words of a thread's row, in any order.
  template <class Literal, class Match>
  SLUICE_PORTABLE void for_each(u32 thread, u32 words, u32 size, const Literal& literal,
                                const Match& match) {
    for (u32 word = thread * mask_words_in_row; word < thread * mask_words_in_row + words; ++word) {
      const Starts starts = starts_in(word, size);
      SLUICE_UNROLLED
      for (u32 step = 0; step < 8; ++step) {
        const u32 some = starts.literals >> 4 * step & 15;
        if (some == 0) continue;
        const u32 own = bytes.word(8 * word + step);
        SLUICE_UNROLLED
        for (u32 part = 0; part < 4; ++part) {
          if ((some >> part & 1) != 0) literal(own >> 8 * part & 255);
        }
      }
      for (u32 rest = starts.matches; rest != 0; rest &= rest - 1)
        visit_match(32 * word + lowest_set_bit(rest), match);
    }
  }

  /// Visits all tokens of a thread's row in stream order.
  template <class Literal, class Match>
  SLUICE_PORTABLE void for_each_in_order(u32 thread, u32 size, const Literal& literal,
                                         const Match& match) {
    for (u32 word = thread * mask_words_in_row; word < (thread + 1) * mask_words_in_row; ++word) {
      const Starts starts = starts_in(word, size);
      const u8* own = &bytes.byte(32 * word);
      for (u32 rest = starts.literals | starts.matches; rest != 0; rest &= rest - 1) {
        const u32 place = lowest_set_bit(rest);
        (starts.literals >> place & 1) != 0 ? literal(own[place])
                                            : visit_match(32 * word + place, match);
      }
    }
  }

  PlaneBytes bytes;
  Array<u32, 2 * mask_words> masks;
};

}  // namespace sluice::detail::kernels::deflate
