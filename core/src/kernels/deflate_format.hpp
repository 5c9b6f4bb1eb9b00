#pragma once

#include "kernels/primitives.hpp"

// The definitions shared by the kernels that write and read a shuffled zlib stream (RFC 1950 and
// 1951). docs/formats.md describes the stream and its side index.
//
// A team processes one DEFLATE block, which holds part of one byte plane and ends on a byte
// boundary. A block is divided into *shares* of 256 input bytes. The side index records where each
// share begins in the stream, so that threads can decode the shares independently.
namespace sluice::detail::kernels {

namespace deflate {

inline constexpr u32 block_bytes = 32768;
inline constexpr u32 share_bytes = 256;
inline constexpr u32 max_shares = block_bytes / share_bytes;

inline constexpr u32 end_of_block = 256;
inline constexpr u32 shortest_match = 3;

struct LiteralsAndLengths {
  static constexpr u32 symbols = 286;
  static constexpr u32 longest_code = 11;
};
struct Distances {
  static constexpr u32 symbols = 30;
  static constexpr u32 longest_code = 7;
};
inline constexpr u32 all_symbols = LiteralsAndLengths::symbols + Distances::symbols;

inline constexpr u32 zlib_header_bytes = 2;
/// An empty final block, and the Adler-32.
inline constexpr u32 trailer_bytes = 6;
inline constexpr u32 stored_header_bytes = 5;
inline constexpr u32 adler_modulus = 65521;

// The side index starts with a directory that holds each block's stream size and record size. One
// record per Huffman-coded block follows.
inline constexpr u32 directory_entry_bytes = 4;
/// A record's header: the size in bits of the shortest share, and the bit width of the fields that
/// hold each share's excess over that size.
inline constexpr u32 record_header_bytes = 3;

/// The first 17 bits of a Huffman-coded block: not final, dynamic codes, and all three alphabets at
/// full size.
inline constexpr u32 block_prefix = 4 | 29 << 3 | 29 << 8 | 15 << 13;
/// Every symbol of the code-length alphabet has a 4-bit code. These two codes stand for runs of
/// zeros.
inline constexpr u32 few_zeros = 14;
inline constexpr u32 many_zeros = 15;
/// The code lengths of that alphabet, 3 bits each in RFC 1951's order. The symbols 14, 15 and 16
/// are unused.
inline constexpr u64 lengths_of_length_codes = 0x20924924924920;

/// The encoder's result for one block.
struct BlockSummary {
  u16 stream_bytes;
  u16 record_bytes;
  /// The block's contributions to the two sums of Adler-32.
  u16 sum;
  u16 weighted_sum;
};

/// A symbol, and the extra bits that follow its code.
struct Coded {
  u32 symbol;
  u32 extra_count;
  u32 extra;
};

/// Encodes a match length of at most 257.
SLUICE_PORTABLE Coded coded_length(u32 length) {
  const u32 excess = length - shortest_match;
  const u32 count = highest_set_bit(excess | 4) - 2;
  return {end_of_block + 1 + 4 * count + (excess >> count), count, excess & ((1U << count) - 1)};
}

SLUICE_PORTABLE Coded coded_distance(u32 distance) {
  const u32 excess = distance - 1;
  const u32 count = highest_set_bit(excess | 2) - 1;
  return {2 * count + (excess >> count), count, excess & ((1U << count) - 1)};
}

/// Reverses the bits of a code, because DEFLATE stores Huffman codes most significant bit first.
SLUICE_PORTABLE u32 reversed_code(u32 code, u32 length) {
  code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
  code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
  code = (code & 0x0f0f) << 4 | (code >> 4 & 0x0f0f);
  return ((code & 0xff) << 8 | code >> 8) >> (16 - length);
}

using CountsOfLengths = Array<u32, LiteralsAndLengths::longest_code + 1>;

/// The canonical Huffman code, bit-reversed for storing, of the symbol that has `rank` smaller
/// symbols of the same code length.
SLUICE_PORTABLE u32 canonical_code(const CountsOfLengths& with_length, u32 length, u32 rank) {
  u32 first = 0;
  for (u32 shorter = 1; shorter < length; ++shorter) first = (first + with_length[shorter]) << 1;
  return reversed_code(first + rank, length);
}

/// A block's bytes in shared memory. Each row is padded by one word, so that neighbouring threads
/// use different banks.
struct PlaneBytes {
  static constexpr u32 words_in_row = 32;

  SLUICE_PORTABLE u32& word(u32 number) { return words[number + number / words_in_row]; }
  SLUICE_PORTABLE u8& byte(u32 index) {
    return reinterpret_cast<u8*>(&words)[index + index / (4 * words_in_row) * 4];
  }

  /// The four bytes at any index, aligned or not. Bytes past the block's end are unspecified.
  SLUICE_PORTABLE u32 four_at(u32 index) {
    return joined(word(index / 4), word(index / 4 + 1), index);
  }
  SLUICE_PORTABLE u64 eight_at(u32 index) {
    const u32 middle = word(index / 4 + 1);
    return u64{joined(middle, word(index / 4 + 2), index)} << 32 |
           joined(word(index / 4), middle, index);
  }
  SLUICE_PORTABLE static u32 joined(u32 low, u32 high, u32 index) {
    return static_cast<u32>((u64{high} << 32 | low) >> index % 4 * 8);
  }

  Array<u32, block_bytes / 4 / words_in_row*(words_in_row + 1) + 2> words;
};

/// A mask has one bit for each byte of a block.
inline constexpr u32 mask_words = block_bytes / 32;
inline constexpr u32 mask_words_in_share = share_bytes / 32;

/// Prefix sums over one number per thread, for up to `team_size` threads.
struct PrefixSums {
  static constexpr u32 group = 16;

  /// All threads must call this, followed by a barrier, before any calls `set`.
  SLUICE_PORTABLE void clear(u32 thread) {
    if (thread < team_size / group) groups[thread] = 0;
  }
  template <class Team>
  SLUICE_PORTABLE void set(const Team& team, u32 index, u32 value) {
    values[index] = static_cast<u16>(value);
    team.atomic_add(&groups[index / group], value);
  }
  [[nodiscard]] SLUICE_PORTABLE u32 before(u32 index) const {
    u32 sum = 0;
    for (u32 earlier = 0; earlier < index / group; ++earlier) sum += groups[earlier];
    for (u32 earlier = index / group * group; earlier < index; ++earlier) sum += values[earlier];
    return sum;
  }

  Array<u32, team_size / group> groups;
  Array<u16, team_size> values;
};

}  // namespace deflate

/// One chunk of values, and its stored form.
struct DeflateChunk {
  [[nodiscard]] SLUICE_PORTABLE u32 blocks_in_plane() const {
    return (count + deflate::block_bytes - 1) / deflate::block_bytes;
  }
  [[nodiscard]] SLUICE_PORTABLE u32 blocks() const { return width * blocks_in_plane(); }
  /// The workspace for one byte plane. The encoder writes each block to its own slot. A slot has
  /// two bytes per input byte, because the match search first stores a distance per position there.
  [[nodiscard]] SLUICE_PORTABLE u32 slot_bytes_of_plane() const {
    return 2 * ((count + 7) / 8 * 8 + blocks_in_plane() * slot_margin);
  }
  [[nodiscard]] SLUICE_PORTABLE u32 workspace_bytes() const {
    return width * slot_bytes_of_plane();
  }

  static constexpr u32 slot_margin = 16;

  u8* values = nullptr;
  /// The zlib stream, followed by the side index. The decoder loads whole aligned words, so it may
  /// read up to 3 bytes beyond either end.
  u8* stored = nullptr;
  /// Aligned to 8 bytes.
  u8* workspace = nullptr;
  /// The encoder writes one `BlockSummary` per block. The decoder uses one word, which it sets to 0
  /// if the stream does not match its side index.
  u64* results = nullptr;
  /// The number of values. Only the first `held` are in memory, and the others count as zeros.
  u32 count = 0;
  u32 held = 0;
  /// The size of one value, in bytes.
  u32 width = 0;
  u32 stream_bytes = 0;
  u32 index_bytes = 0;
  /// The likely match distances, in values: one row and one plane of the array. 0 means none.
  Array<u16, 2> distances{};
  /// One past this chunk's last team within its launch.
  u32 end_team = 0;
};

struct DeflateArguments {
  static constexpr u32 max_chunks = 60;
  Array<DeflateChunk, max_chunks> chunks;
};

namespace deflate {

/// The DEFLATE block that one team processes.
struct Block {
  /// Neighbouring teams take different byte planes of the same values, so that the values stay
  /// cached.
  SLUICE_PORTABLE Block(const DeflateChunk& of, u32 team)
      : chunk(of),
        plane(team % of.width),
        first(team / of.width * block_bytes),
        number(plane * of.blocks_in_plane() + team / of.width),
        size(min32(block_bytes, of.count - first)),
        held(min32(size, of.held - min32(of.held, first))) {}

  [[nodiscard]] SLUICE_PORTABLE u32 shares() const {
    return (size + share_bytes - 1) / share_bytes;
  }
  /// The block's first byte. The following bytes have a stride of `chunk.width`.
  [[nodiscard]] SLUICE_PORTABLE u8* values() const {
    return chunk.values + (held > 0 ? first * chunk.width + plane : 0);
  }
  [[nodiscard]] SLUICE_PORTABLE u8* slot() const {
    return chunk.workspace + (plane * chunk.slot_bytes_of_plane() +
                              2 * (first + first / block_bytes * DeflateChunk::slot_margin));
  }

  const DeflateChunk& chunk;
  u32 plane;
  u32 first;
  /// The block's position in the stream.
  u32 number;
  u32 size;
  u32 held;
};

SLUICE_PORTABLE Block block_of(const DeflateArguments& arguments, u32 team) {
  u32 entry = 0;
  while (arguments.chunks[entry].end_team <= team) ++entry;
  return {arguments.chunks[entry], team - (entry == 0 ? 0 : arguments.chunks[entry - 1].end_team)};
}

}  // namespace deflate
}  // namespace sluice::detail::kernels
