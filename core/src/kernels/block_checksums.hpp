#pragma once

#include "kernels/primitives.hpp"

// The kernel that computes block checksums: 64-bit XXH3, as xxHash specifies it.
//
// XXH3 adds each 1 KiB segment of its input to eight accumulators, and scrambles the accumulators
// between segments. The segments' sums are independent, so four threads sum each segment in
// parallel, and only the scrambling is sequential.
namespace sluice::detail::kernels {

/// Equally spaced runs of checksum blocks. Within a run, blocks are contiguous and numbered
/// consecutively, and only the last may be shorter. A block's number is the seed of its checksum.
struct BlockRuns {
  const u8* first;
  /// The output: one checksum per block, run after run.
  u64* checksums;
  u64 block_bytes;
  u64 run_bytes;
  u64 runs;
  /// The distance from one run to the next, in bytes and in block numbers.
  u64 run_stride;
  u64 number_stride;
  u64 first_number;

  [[nodiscard]] SLUICE_PORTABLE u64 blocks_in_run() const {
    return (run_bytes + block_bytes - 1) / block_bytes;
  }
  [[nodiscard]] SLUICE_PORTABLE u64 blocks() const { return runs * blocks_in_run(); }
};

struct Block {
  const u8* bytes;
  u64 size;
  u64 number;
};

SLUICE_PORTABLE Block block_of(const BlockRuns& all, u64 index) {
  const u64 run = index / all.blocks_in_run();
  const u64 within = index % all.blocks_in_run();
  return {all.first + run * all.run_stride + within * all.block_bytes,
          min64(all.block_bytes, all.run_bytes - within * all.block_bytes),
          all.first_number + run * all.number_stride + within};
}

/// XXH3's table of keys.
using Secret = Array<u64, 24>;

struct ChecksumArguments {
  static constexpr u32 max_entries = 48;

  struct Entry {
    BlockRuns blocks;
    /// One past the last team of this entry.
    u32 end_team;
  };

  Secret secret;
  Array<Entry, max_entries> entries;
};

namespace xxh3 {

inline constexpr u32 segment_bytes = 1024;
inline constexpr u32 stripe_bytes = 64;
inline constexpr u32 longest_short_input = 240;
/// Each thread handles one pair of a segment's eight accumulators.
inline constexpr u32 pairs = 4;
inline constexpr u32 segments_for_team = team_size / pairs;

inline constexpr u64 prime32_1 = 0x9e3779b1;
inline constexpr u64 prime64_1 = 0x9e3779b185ebca87;
inline constexpr u64 prime64_2 = 0xc2b2ae3d27d4eb4f;
inline constexpr u64 prime64_3 = 0x165667b19e3779f9;

struct Pair {
  u64 even;
  u64 odd;
};

/// Eight bytes of the seeded secret, at any byte offset.
SLUICE_PORTABLE u64 key_at(const Secret& secret, u32 offset, u64 seed = 0) {
  const u32 word = offset / 8;
  const u32 shift = offset % 8 * 8;
  const u64 change = word % 2 == 0 ? seed : 0 - seed;
  const u64 low = secret[word] + change;
  return shift == 0 ? low : low >> shift | (secret[word + 1] - change) << (64 - shift);
}

/// The two halves of the 128-bit product, combined by exclusive or.
SLUICE_PORTABLE u64 folded_product(u64 one, u64 other) {
  const u64 half = 0xffffffff;
  const u64 middle = (one >> 32) * (other & half) + ((one & half) * (other & half) >> 32);
  const u64 carried = (one & half) * (other >> 32) + (middle & half);
  return one * other ^ ((one >> 32) * (other >> 32) + (middle >> 32) + (carried >> 32));
}

SLUICE_PORTABLE u64 avalanche(u64 hash) {
  hash = (hash ^ hash >> 37) * 0x165667919e3779f9;
  return hash ^ hash >> 32;
}

SLUICE_PORTABLE u64 hash_up_to_16(const Secret& secret, const Block& block) {
  const auto [bytes, size, seed] = block;
  if (size > 8) {
    const u64 low = load(bytes, 8) ^ ((secret[3] ^ secret[4]) + seed);
    const u64 high = load(bytes + size - 8, 8) ^ ((secret[5] ^ secret[6]) - seed);
    return avalanche(size + swap_bytes(low, 8) + high + folded_product(low, high));
  }
  if (size >= 4) {
    const u64 multiplier = 0x9fb21c651e98df25;
    u64 hash = (load(bytes, 4) << 32 | load(bytes + size - 4, 4)) ^
               ((secret[1] ^ secret[2]) - (seed ^ swap_bytes(seed, 4) << 32));
    hash = (hash ^ (hash << 49 | hash >> 15) ^ (hash << 24 | hash >> 40)) * multiplier;
    hash = (hash ^ ((hash >> 35) + size)) * multiplier;
    return hash ^ hash >> 28;
  }
  u64 hash = (u64{bytes[size / 2]} << 24 | u64{bytes[0]} << 16 | size << 8 | bytes[size - 1]) ^
             (((secret[0] ^ secret[0] >> 32) & 0xffffffff) + seed);
  hash = (hash ^ hash >> 33) * prime64_2;
  hash = (hash ^ hash >> 29) * prime64_3;
  return hash ^ hash >> 32;
}

SLUICE_PORTABLE u64 hash_short(const Secret& secret, const Block& block) {
  if (block.size <= 16) return hash_up_to_16(secret, block);
  const auto size = static_cast<u32>(block.size);
  const auto mix = [&](u32 offset, u32 key) {
    return folded_product(
        load(block.bytes + offset, 8) ^ (key_at(secret, key) + block.number),
        load(block.bytes + offset + 8, 8) ^ (key_at(secret, key + 8) - block.number));
  };
  u64 hash = size * prime64_1;
  if (size <= 128) {
    for (u32 offset = 0; 2 * offset < size; offset += 16)
      hash += mix(offset, 2 * offset) + mix(size - 16 - offset, 2 * offset + 16);
    return avalanche(hash);
  }
  for (u32 offset = 0; offset < 128; offset += 16) hash += mix(offset, offset);
  hash = avalanche(hash);
  for (u32 offset = 128; offset + 16 <= size; offset += 16) hash += mix(offset, offset - 125);
  return avalanche(hash + mix(size - 16, 119));
}

SLUICE_PORTABLE void add_stripe(Pair& sum, Pair data, const Secret& secret, u32 key, u64 seed) {
  const u64 even = data.even ^ key_at(secret, key, seed);
  const u64 odd = data.odd ^ key_at(secret, key + 8, seed);
  sum.even += data.odd + (even & 0xffffffff) * (even >> 32);
  sum.odd += data.even + (odd & 0xffffffff) * (odd >> 32);
}

SLUICE_PORTABLE u64 last_segment_of(const Block& block) { return (block.size - 1) / segment_bytes; }

/// One segment's contribution to one pair of accumulators.
SLUICE_PORTABLE Pair sum_segment(const Secret& secret, const Block& block, u64 segment, u32 pair) {
  const u8* bytes = block.bytes + segment * segment_bytes + 16 * u64{pair};
  const u64 stripes = min64(segment_bytes, block.size - 1 - segment * segment_bytes) / stripe_bytes;
  Pair sum{};
  const auto add_all = [&](const auto& word_at) {
    for (u32 stripe = 0; stripe < stripes; ++stripe) {
      add_stripe(sum, {word_at(stripe * stripe_bytes), word_at(stripe * stripe_bytes + 8)}, secret,
                 8 * stripe + 16 * pair, block.number);
    }
  };
  // The alignment test is outside the loop, so that the loop's loads can overlap.
  is_aligned(bytes, 8)
      ? add_all([&](u32 offset) { return *reinterpret_cast<const u64*>(bytes + offset); })
      : add_all([&](u32 offset) { return load(bytes + offset, 8); });
  if (segment < last_segment_of(block)) return sum;
  const u8* last = block.bytes + block.size - stripe_bytes + 16 * u64{pair};
  add_stripe(sum, {load(last, 8), load(last + 8, 8)}, secret, 121 + 16 * pair, block.number);
  return sum;
}

SLUICE_PORTABLE Pair first_accumulators(u32 pair) {
  if (pair == 0) return {0xc2b2ae3d, prime64_1};
  if (pair == 1) return {prime64_2, prime64_3};
  if (pair == 2) return {0x85ebca77c2b2ae63, 0x85ebca77};
  return {0x27d4eb2f165667c5, prime32_1};
}

SLUICE_PORTABLE u64 scramble(u64 accumulator, u64 key) {
  return (accumulator ^ accumulator >> 47 ^ key) * prime32_1;
}

/// How many segments of one block a team sums at a time: a power of two.
SLUICE_PORTABLE u32 parallel_segments(const BlockRuns& all) {
  u32 count = 1;
  while (count < segments_for_team && u64{count} * segment_bytes < all.block_bytes) count *= 2;
  return count;
}

}  // namespace xxh3

SLUICE_PORTABLE u32 blocks_for_team(const BlockRuns& all) {
  return xxh3::segments_for_team / xxh3::parallel_segments(all);
}

struct ChecksumSharedMemory {
  Secret secret;
  /// The team's blocks. An unused entry has size 0.
  Array<Block, xxh3::segments_for_team> blocks;
  /// Indexed by block and pair.
  Array<xxh3::Pair, team_size> accumulators;
  /// Indexed by block, segment and pair.
  Array<xxh3::Pair, team_size> sums;
};

template <class Team>
SLUICE_PORTABLE void block_checksums(const Team& team, const ChecksumArguments& arguments,
                                     ChecksumSharedMemory& shared) {
  using namespace xxh3;
  u32 entry = 0;
  while (arguments.entries[entry].end_team <= team.number) ++entry;
  const BlockRuns& all = arguments.entries[entry].blocks;
  const u32 width = parallel_segments(all);
  const u32 blocks = segments_for_team / width;
  const u32 first_team = entry == 0 ? 0 : arguments.entries[entry - 1].end_team;
  const u64 first_block = u64{team.number - first_team} * blocks;

  team.each([&](u32 thread) {
    if (thread < sizeof(Secret) / 8) shared.secret[thread] = arguments.secret[thread];
    shared.accumulators[thread] = first_accumulators(thread % pairs);
    if (thread >= blocks) return;
    const u64 index = first_block + thread;
    shared.blocks[thread] = index < all.blocks() ? block_of(all, index) : Block{};
  });
  for (u64 first = 0; first * segment_bytes < all.block_bytes; first += width) {
    team.each([&](u32 thread) {
      const Block block = shared.blocks[thread / pairs / width];
      const u64 segment = first + thread / pairs % width;
      if (block.size > longest_short_input && segment <= last_segment_of(block))
        shared.sums[thread] = sum_segment(shared.secret, block, segment, thread % pairs);
    });
    team.each([&](u32 thread) {
      if (thread >= blocks * pairs) return;
      const Block block = shared.blocks[thread / pairs];
      if (block.size <= longest_short_input) return;
      const u32 pair = thread % pairs;
      const Pair keys{key_at(shared.secret, 128 + 16 * pair, block.number),
                      key_at(shared.secret, 136 + 16 * pair, block.number)};
      Pair total = shared.accumulators[thread];
      for (u32 next = 0; next < width && first + next <= last_segment_of(block); ++next) {
        const Pair sum = shared.sums[(thread / pairs * width + next) * pairs + pair];
        total = {total.even + sum.even, total.odd + sum.odd};
        if (first + next < last_segment_of(block))
          total = {scramble(total.even, keys.even), scramble(total.odd, keys.odd)};
      }
      shared.accumulators[thread] = total;
    });
  }
  team.each([&](u32 thread) {
    if (thread >= blocks || shared.blocks[thread].size == 0) return;
    const Block block = shared.blocks[thread];
    u64 hash = block.size * prime64_1;
    for (u32 pair = 0; pair < pairs; ++pair) {
      const Pair total = shared.accumulators[thread * pairs + pair];
      hash += folded_product(total.even ^ key_at(shared.secret, 11 + 16 * pair, block.number),
                             total.odd ^ key_at(shared.secret, 19 + 16 * pair, block.number));
    }
    all.checksums[first_block + thread] =
        block.size > longest_short_input ? avalanche(hash) : hash_short(shared.secret, block);
  });
}

}  // namespace sluice::detail::kernels
