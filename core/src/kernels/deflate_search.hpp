#pragma once

#include "kernels/deflate_tokens.hpp"

// The encoder's search for far matches, which are those at a distance above 1. The search takes
// longer than the rest of the encoder and gains nothing on a noisy field. So samples first decide
// where to look: at the previous row and plane of the array, in a hash table, or nowhere.
namespace sluice::detail::kernels::deflate {

/// The counters of a search. All must start at 0.
struct SearchCounts {
  /// The number of bytes that equal their predecessor.
  u32 repeats;
  /// The number of samples that recur at each of the chunk's two distances.
  Array<u32, 2> hits;
  /// The number of sequences that were hashed, and the number of distinct hashes among them.
  u32 hashed;
  u32 different;
};

template <class Team>
struct Search {
  static constexpr u32 hash_bits = 11;
  /// Costs are fixed-point numbers, in 1/16 of a bit.
  static constexpr u32 unit = 16;

  /// On entry, `tokens` holds the block's runs. Returns whether the search has replaced them with
  /// new tokens.
  SLUICE_PORTABLE bool run() const {
    // Short matches pay off only where literals take many bits.
    if (estimated_bits > 3 * block.size && bits_of_change > 9 * unit / 2 &&
        !is_top_plane_of_noise() && has_recurring_sequences()) {
      find_by_hashes();
      team.for_each(2 * mask_words, [&](u32 word) { tokens.masks[word] = 0; });
      team.for_each(block.shares(), [&](u32 share) { parse(share); });
      put_distances([&](u32 start) { return found()[start]; });
      return true;
    }
    const u32 distance = recurring_distance();
    if (distance == 0) return false;
    team.each([&](u32 thread) {
      tokens.mark_repeats(thread, block.size);
      mark_equal(thread, distance);
    });
    team.for_each(block.shares(), [&](u32 share) {
      keep_worthwhile(share, cost_of(distance) / (bits_of_change + 1) + 1);
      tokens.add_runs_to_far(share);
    });
    put_distances([&](u32) { return distance; });
    return true;
  }

  /// Stores each far match's distance in its first two bytes. This overwrites the input, so it must
  /// wait until all matches are found.
  template <class DistanceAt>
  SLUICE_PORTABLE void put_distances(const DistanceAt& distance_at) const {
    team.for_each(mask_words, [&](u32 word) {
      for (u32 rest = tokens.far(word); rest != 0; rest &= rest - 1) {
        const u32 start = 32 * word + lowest_set_bit(rest);
        const u32 distance = distance_at(start);
        tokens.bytes.byte(start) = static_cast<u8>(distance);
        tokens.bytes.byte(start + 1) = static_cast<u8>(distance >> 8);
      }
    });
  }

  /// The approximate cost of a match at this distance, in `unit`s.
  SLUICE_PORTABLE static u32 cost_of(u32 distance) {
    return (7 + highest_set_bit(distance | 2)) * unit - unit;
  }

  SLUICE_PORTABLE static u32 hash_of(u32 bytes, u32 bits) {
    return bytes * 0x9e3779b1 >> (32 - bits);
  }

  /// Whether the block is in one of the two highest byte planes of full-precision doubles. Their
  /// other planes take so much space that matches here save only a few percent.
  [[nodiscard]] SLUICE_PORTABLE bool is_top_plane_of_noise() const {
    const u32 width = block.chunk.width;
    if (width < 8 || block.plane % 8 < 6 || block.held == 0) return false;
    const u8* lowest = block.values() - block.plane % 8;
    u32 set = 0;
    for (u32 sample = 0; sample < 8; ++sample)
      set += lowest[u64{block.held / 8 * sample * width}] != 0 ? 1 : 0;
    return set > 4;
  }

  /// The better of the chunk's two distances, or 0 if too few non-constant samples recur at it.
  SLUICE_PORTABLE u32 recurring_distance() const {
    team.each([&](u32 thread) {
      for (u32 part = 0; part < mask_words_in_row; ++part) {
        const u32 index = thread * row_bytes + 32 * part + (thread + 3 * part) % 8 * 4;
        const u32 own = tokens.bytes.word(index / 4);
        if (index + 4 > block.size || own == (own << 8 | own >> 24)) continue;
        for (u32 which = 0; which < 2; ++which) {
          const u32 distance = block.chunk.distances[which];
          if (distance - 1 < index && own == tokens.bytes.four_at(index - distance))
            team.atomic_add(&counts.hits[which], 1);
        }
      }
    });
    const u32 which = counts.hits[1] > counts.hits[0] ? 1 : 0;
    // One position in 32 was sampled.
    return 32 * counts.hits[which] > changes / 4 + block.size / 128 ? block.chunk.distances[which]
                                                                    : 0;
  }

  /// Sets the `far` mask for each byte in a thread's row that equals the byte `distance` earlier.
  SLUICE_PORTABLE void mark_equal(u32 thread, u32 distance) const {
    const u32 first = (distance + 3) / 4 * 4;
    for (u32 word = thread * mask_words_in_row; word < (thread + 1) * mask_words_in_row; ++word) {
      u32 equal = 0;
      SLUICE_UNROLLED
      for (u32 step = 0; step < 8; ++step) {
        const u32 index = 32 * word + 4 * step;
        if (index < first) continue;
        equal |= equal_bytes(tokens.bytes.word(index / 4), tokens.bytes.four_at(index - distance))
                 << 4 * step;
      }
      tokens.far(word) = equal & bits_between(word, first, block.size);
    }
  }

  /// Clears each stretch of a share's `far` mask that has fewer than `min_changes` bytes that
  /// differ from their predecessor, or is too short for a match.
  SLUICE_PORTABLE void keep_worthwhile(u32 share, u32 min_changes) const {
    const u32 end_word = (share + 1) * mask_words_in_share;
    u32 start = 0;
    u32 changes_seen = 0;
    u32 is_inside = 0;
    // One extra iteration closes a stretch that reaches the end of the share.
    for (u32 word = share * mask_words_in_share; word <= end_word; ++word) {
      const u32 equal = word < end_word ? tokens.far(word) : 0;
      const u32 changed = word < end_word ? equal & ~tokens.continues(word) : 0;
      for (u32 edges = equal ^ (equal << 1 | is_inside); edges != 0; edges &= edges - 1) {
        const u32 edge = 32 * word + lowest_set_bit(edges);
        if ((is_inside ^= 1) != 0) {
          start = edge;
          changes_seen = 0;
          continue;
        }
        changes_seen += count_set_bits(changed & bits_between(word, start, edge));
        if (changes_seen >= min_changes && edge - start >= shortest_match) continue;
        for (u32 part = start / 32; 32 * part < edge; ++part)
          tokens.far(part) &= ~bits_between(part, start, edge);
      }
      changes_seen += count_set_bits(changed & bits_between(word, start, block_bytes));
    }
  }

  /// Hashes the four-byte sequences in the middle of the block, using `far` as a bit set, and
  /// compares the number of collisions with the number expected by chance.
  SLUICE_PORTABLE bool has_recurring_sequences() const {
    constexpr u32 bits = 15;
    const u32 count = min32(block.size - min32(block.size, 3), block_bytes / 4);
    const u32 first = (block.size - count) / 2 / 32 * 32;
    team.each([&](u32 thread) {
      u32 hashed = 0;
      for (u32 word = thread; word < count / 4; word += team_size) {
        const u64 two = u64{tokens.bytes.word(first / 4 + word + 1)} << 32 |
                        tokens.bytes.word(first / 4 + word);
        SLUICE_UNROLLED
        for (u32 shift = 0; shift < 32; shift += 8) {
          const auto own = static_cast<u32>(two >> shift);
          if (own == (own << 8 | own >> 24)) continue;
          const u32 hash = hash_of(own, bits);
          team.atomic_or(&tokens.far(hash / 32), 1U << hash % 32);
          ++hashed;
        }
      }
      team.atomic_add(&counts.hashed, hashed);
    });
    team.each([&](u32 thread) {
      u32 different = 0;
      for (u32 word = thread; word < mask_words; word += team_size) {
        different += count_set_bits(tokens.far(word));
        tokens.far(word) = 0;
      }
      team.atomic_add(&counts.different, different);
    });
    const u32 pairs = counts.hashed * counts.hashed >> (bits + 1);
    const u32 by_chance = pairs - (pairs * counts.hashed >> bits) / 3;
    return counts.hashed - counts.different > by_chance + count / 24 + 2;
  }

  /// For each position, the distance of its best match, or 0.
  [[nodiscard]] SLUICE_PORTABLE u16* found() const { return reinterpret_cast<u16*>(block.slot()); }

  /// Fills `found`, one share at a time with one thread per position. Meanwhile the masks serve as
  /// a hash table of three-byte sequences. An entry holds the sequence's last position in each of
  /// two earlier shares, counted from 1.
  SLUICE_PORTABLE void find_by_hashes() const {
    static_assert(1 << hash_bits == 2 * mask_words);
    const auto entry_of = [&](u32 index) {
      return &tokens.masks[hash_of(tokens.bytes.four_at(index) << 8, hash_bits)];
    };
    team.for_each(2 * mask_words, [&](u32 word) { tokens.masks[word] = 0; });
    for (u32 first = 0; first + shortest_match <= block.size; first += share_bytes) {
      const u32 count = min32(share_bytes, block.size - (shortest_match - 1) - first);
      team.for_each(count, [&](u32 offset) {
        const u32 entry = *entry_of(first + offset);
        spare[offset] = static_cast<u16>(entry >> 16);
        found()[first + offset] = static_cast<u16>(best_distance(first + offset, entry));
      });
      team.for_each(count, [&](u32 offset) {
        team.atomic_max(entry_of(first + offset), (first + offset + 1) << 16 | spare[offset]);
      });
    }
  }

  /// The best of four candidate distances, or 0. Compares at most seven bytes.
  [[nodiscard]] SLUICE_PORTABLE u32 best_distance(u32 index, u32 entry) const {
    const u32 room = min32((index / share_bytes + 1) * share_bytes, block.size) - index;
    const u64 own = tokens.bytes.eight_at(index);
    u32 best = 0;
    u32 best_gain = 0;
    const auto try_distance = [&](u32 distance) {
      if (distance - 1 >= index) return;
      const u64 different = own ^ tokens.bytes.eight_at(index - distance);
      const auto low = static_cast<u32>(different);
      const u32 length = low != 0
                             ? lowest_set_bit(low) / 8
                             : 4 + lowest_set_bit(static_cast<u32>(different >> 32) | 1U << 31) / 8;
      const u32 saved = min32(length, room) * bits_of_change;
      if (length < shortest_match || saved <= cost_of(distance) + best_gain) return;
      best = distance;
      best_gain = saved - cost_of(distance);
    };
    try_distance(block.chunk.distances[0]);
    try_distance(block.chunk.distances[1]);
    try_distance(index + 1 - (entry >> 16));
    try_distance(index + 1 - (entry & 0xffff));
    return best;
  }

  [[nodiscard]] SLUICE_PORTABLE u32 length_at(u32 index, u32 end, u32 distance) const {
    u32 next = index;
    for (; next < end; next += 4) {
      const u32 different = tokens.bytes.four_at(next) ^ tokens.bytes.four_at(next - distance);
      if (different == 0) continue;
      next += lowest_set_bit(different) / 8;
      break;
    }
    return min32(next, end) - index;
  }

  /// Parses a share into tokens greedily. A run may only follow a literal, so that the decoder's
  /// thread knows the repeated byte.
  SLUICE_PORTABLE void parse(u32 share) const {
    const u32 end = min32((share + 1) * share_bytes, block.size);
    bool follows_literal = false;
    for (u32 index = share * share_bytes; index + shortest_match <= end;) {
      const u32 distance = found()[index];
      const bool repeats =
          follows_literal &&
          (tokens.bytes.four_at(index) ^ tokens.bytes.four_at(index - 1)) << 8 == 0;
      const u32 run = repeats ? length_at(index, end, 1) : 0;
      const u32 far_length = distance > 0 ? length_at(index, end, distance) : 0;
      const bool is_far = far_length > run + 2;
      const u32 length = is_far ? far_length : run;
      follows_literal = length < shortest_match;
      if (follows_literal) {
        ++index;
        continue;
      }
      if (is_far) tokens.far(index / 32) |= 1U << index % 32;
      for (u32 word = index / 32; 32 * word < index + length; ++word)
        tokens.continues(word) |= bits_between(word, index + 1, index + length);
      index += length;
    }
  }

  const Team& team;
  const Block& block;
  Tokens& tokens;
  SearchCounts& counts;
  /// Scratch space, one number per thread.
  Array<u16, team_size>& spare;
  /// The block's estimated size if it were encoded with runs as its only matches.
  u32 estimated_bits;
  // Each thread has its own copy of these members, and all copies are equal.
  u32 changes = block.size - counts.repeats;
  u32 bits_of_change = unit * estimated_bits / changes;
};

}  // namespace sluice::detail::kernels::deflate
