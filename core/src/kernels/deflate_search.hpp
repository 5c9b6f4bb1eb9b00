#pragma once

#include "kernels/deflate_tokens.hpp"

// The encoder's search for far matches. It takes longer than all else, and a noisy field gains
// nothing by it, so samples first decide where to look: at the previous row and plane, along chains
// of equal hashes, or nowhere.
namespace sluice::detail::kernels::deflate {

/// They start at 0.
struct SearchCounts {
  /// The bytes that equal the one before them.
  u32 repeats;
  /// The samples that recur a row or a plane further on.
  u32 hits;
  /// The sequences that have been hashed, and the different hashes among them.
  u32 hashed;
  u32 different;
};

template <class Team>
struct Search {
  static constexpr u32 hash_bits = 11;
  static constexpr u32 longest_chain = 4;
  /// Bits are counted in such parts.
  static constexpr u32 unit = 16;

  /// `tokens` has the block's runs. Returns whether it has replaced them.
  SLUICE_PORTABLE bool run() {
    // Short matches only pay where literals are dear.
    follows_chains = estimated_bits > 3 * block.size && bits_of_change > 9 * unit / 2 &&
                     has_recurring_sequences();
    if (!follows_chains && !has_recurring_rows()) return false;
    if (follows_chains) link_positions();
    team.for_each(2 * mask_words, [&](u32 word) { tokens.masks[word] = 0; });
    team.for_each(block.shares(), [&](u32 share) { parse(share); });
    // Only now are the bytes of a match no longer needed.
    team.for_each(mask_words, [&](u32 word) {
      for (u32 rest = tokens.far(word); rest != 0; rest &= rest - 1) {
        const u32 start = 32 * word + lowest_set_bit(rest);
        tokens.bytes.byte(start) = block.slot()[start];
        tokens.bytes.byte(start + 1) = block.slot()[start + 1];
      }
    });
    return true;
  }

  SLUICE_PORTABLE static u32 hash_of(u32 bytes, u32 bits) {
    return bytes * 0x9e3779b1 >> (32 - bits);
  }

  SLUICE_PORTABLE bool has_recurring_rows() const {
    team.each([&](u32 thread) {
      u32 hits = 0;
      for (u32 part = 0; part < mask_words_in_row; ++part) {
        const u32 index = thread * row_bytes + 32 * part + (thread + 3 * part) % 8 * 4;
        const u32 own = tokens.bytes.word(index / 4);
        if (index + 4 > block.size || own == (own << 8 | own >> 24)) continue;
        bool recurs = false;
        for (const u32 distance : block.chunk.distances.elements)
          recurs |= distance - 1 < index && own == tokens.bytes.four_at(index - distance);
        hits += recurs ? 1 : 0;
      }
      if (hits > 0) team.atomic_add(&counts.hits, hits);
    });
    // The samples are a 32nd of the places. Few repetitions are not worth the search.
    return 32 * counts.hits > changes / 4 + block.size / 128;
  }

  /// Hashes the sequences of four bytes in the middle of the block into `far`, and compares the
  /// number of collisions with what chance would give.
  SLUICE_PORTABLE bool has_recurring_sequences() const {
    constexpr u32 bits = 15;
    const u32 count = lesser32(block.size - lesser32(block.size, 3), block_bytes / 4);
    const u32 first = (block.size - count) / 2 / 32 * 32;
    team.for_each(count, [&](u32 offset) {
      const u32 own = tokens.bytes.four_at(first + offset);
      if (own == (own << 8 | own >> 24)) return;
      const u32 hash = hash_of(own, bits);
      team.atomic_or(&tokens.far(hash / 32), 1U << hash % 32);
      team.atomic_add(&counts.hashed, 1);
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

  /// Links each position to the last one of an earlier share whose three bytes have the same hash.
  /// Both count from 1. The masks hold the hash table meanwhile.
  SLUICE_PORTABLE void link_positions() const {
    static_assert(1 << hash_bits == 2 * mask_words);
    const auto last_like = [&](u32 index) {
      return &tokens.masks[hash_of(tokens.bytes.four_at(index) << 8, hash_bits)];
    };
    u16* links = block.links();
    team.for_each(2 * mask_words, [&](u32 word) { tokens.masks[word] = 0; });
    for (u32 first = 0; first + shortest_match <= block.size; first += share_bytes) {
      const u32 count = lesser32(share_bytes, block.size - (shortest_match - 1) - first);
      team.for_each(count, [&](u32 offset) {
        links[first + offset] = static_cast<u16>(*last_like(first + offset));
      });
      team.for_each(count, [&](u32 offset) {
        team.atomic_max(last_like(first + offset), first + offset + 1);
      });
    }
  }

  [[nodiscard]] SLUICE_PORTABLE u32 length_at(u32 index, u32 end, u32 distance) const {
    u32 next = index;
    for (; next < end; next += 4) {
      const u32 different = tokens.bytes.four_at(next) ^ tokens.bytes.four_at(next - distance);
      if (different == 0) continue;
      next += lowest_set_bit(different) / 8;
      break;
    }
    return lesser32(next, end) - index;
  }

  /// How many of a match's bytes would cost a literal without it.
  [[nodiscard]] SLUICE_PORTABLE u32 literals_in(u32 index, u32 length) const {
    u32 repeats = 0;
    for (u32 done = 0; done < length; done += 4) {
      const u32 equal =
          equal_bytes(tokens.bytes.four_at(index + done), tokens.bytes.four_at(index + done - 1));
      repeats += count_set_bits(equal & bits_between(0, 0, length - done));
    }
    return length - repeats;
  }

  struct Match {
    u32 length = 0;
    u32 distance = 0;
  };

  [[nodiscard]] SLUICE_PORTABLE Match best_far_match(u32 index, u32 end) const {
    const u32 own = tokens.bytes.four_at(index);
    Match best;
    u32 best_gain = 0;
    const auto try_distance = [&](u32 distance) {
      if ((own ^ tokens.bytes.four_at(index - distance)) << 8 != 0) return;
      const u32 length = length_at(index, end, distance);
      const u32 saved = literals_in(index, length) * bits_of_change;
      const u32 cost = (7 + coded_distance(distance).extra_count) * unit;
      if (saved <= cost + best_gain) return;
      best = {length, distance};
      best_gain = saved - cost;
    };
    for (const u32 distance : block.chunk.distances.elements) {
      if (distance - 1 < index) try_distance(distance);
    }
    const u16* links = block.links();
    u32 link = index + 1;
    for (u32 step = 0; follows_chains && step < longest_chain; ++step) {
      if ((link = links[link - 1]) == 0) break;
      try_distance(index + 1 - link);
    }
    return best;
  }

  /// Greedily. A run only follows a literal, so that the decoder's thread knows its byte.
  SLUICE_PORTABLE void parse(u32 share) const {
    const u32 end = lesser32((share + 1) * share_bytes, block.size);
    bool follows_literal = false;
    for (u32 index = share * share_bytes; index + shortest_match <= end;) {
      const u32 run = follows_literal ? length_at(index, end, 1) : 0;
      const Match far = best_far_match(index, end);
      const bool is_far = far.length > run + 1;
      const u32 length = is_far ? far.length : run;
      follows_literal = length < shortest_match;
      if (follows_literal) {
        ++index;
        continue;
      }
      if (is_far) {
        tokens.far(index / 32) |= 1U << index % 32;
        block.slot()[index] = static_cast<u8>(far.distance);
        block.slot()[index + 1] = static_cast<u8>(far.distance >> 8);
      }
      for (u32 word = index / 32; 32 * word < index + length; ++word)
        tokens.continues(word) |= bits_between(word, index + 1, index + length);
      index += length;
    }
  }

  const Team& team;
  const Block& block;
  Tokens& tokens;
  SearchCounts& counts;
  /// What the block would take with runs alone.
  u32 estimated_bits;
  // Each thread has its own copy of these, and all are equal.
  u32 changes = block.size - counts.repeats;
  u32 bits_of_change = unit * estimated_bits / changes;
  bool follows_chains = false;
};

}  // namespace sluice::detail::kernels::deflate
