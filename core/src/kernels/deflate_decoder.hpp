#pragma once

#include "kernels/deflate_format.hpp"

// The kernel that decodes the encoder's output, and no other DEFLATE stream. Even if the stream and
// its side index are corrupt, the kernel accesses only them and the chunk's values, and every loop
// has a fixed bound. The Adler-32 is not checked, because the values' own checksums are verified
// afterwards.
namespace sluice::detail::kernels {
namespace deflate {

/// Reads bits from a byte range, using aligned word loads. Past the end, it repeats the last word.
struct BitReader {
  SLUICE_PORTABLE BitReader(const u8* bytes, u32 size, u32 position)
      : skipped(reinterpret_cast<u64>(bytes) % 4),
        words(reinterpret_cast<const u32*>(bytes - skipped)),
        last((skipped + size - 1) / 4),
        next((8 * skipped + position) / 32) {
    refill();
    drop((8 * skipped + position) % 32);
  }

  /// Ensures that `held` has at least 32 bits.
  SLUICE_PORTABLE void refill() {
    if (count >= 32) return;
    held |= u64{words[min32(next++, last)]} << count;
    count += 32;
  }
  SLUICE_PORTABLE void drop(u32 length) {
    held >>= length;
    count -= length;
  }
  /// Takes `length` bits from `held`, without a refill. `length` must be below 32.
  SLUICE_PORTABLE u32 take(u32 length) {
    const u32 bits = static_cast<u32>(held) & ((1U << length) - 1);
    drop(length);
    return bits;
  }
  SLUICE_PORTABLE u32 read(u32 length) {
    refill();
    return take(length);
  }
  [[nodiscard]] SLUICE_PORTABLE u32 position() const { return 32 * next - count - 8 * skipped; }

  u32 skipped;
  const u32* words;
  u32 last;
  u32 next;
  u64 held = 0;
  u32 count = 0;
};

template <class Alphabet>
struct DecodingTable {
  static constexpr u32 size = 1 << Alphabet::longest_code;

  /// Records a symbol's code length. One thread calls this for all symbols in order. Returns false
  /// if the length exceeds the limit.
  SLUICE_PORTABLE bool add(u32 symbol, u32 length) {
    if (length > Alphabet::longest_code) return false;
    ranks[symbol] = static_cast<u16>(with_length[length]++ << 4 | length);
    return true;
  }
  [[nodiscard]] SLUICE_PORTABLE bool is_complete() const {
    u32 filled = 0;
    for (u32 length = 1; length <= Alphabet::longest_code; ++length)
      filled += with_length[length] * (size >> length);
    return filled == size;
  }
  /// Fills one symbol's `entries`. The code must be complete. Symbols may be filled in any order.
  SLUICE_PORTABLE void fill(u32 symbol) {
    const u32 length = ranks[symbol] & 15;
    if (length == 0) return;
    for (u32 bits = canonical_code(with_length, length, ranks[symbol] >> 4); bits < size;
         bits += 1U << length)
      entries[bits] = static_cast<u16>(symbol << 4 | length);
  }
  /// Decodes one symbol. Afterwards `in` still holds at least 21 bits.
  SLUICE_PORTABLE u32 decode(BitReader& in) const {
    in.refill();
    const u32 entry = entries[static_cast<u32>(in.held) % size];
    in.drop(entry & 15);
    return entry >> 4;
  }

  /// Indexed by the next bits of the stream. An entry is `symbol << 4 | code length`.
  Array<u16, size> entries;
  /// Indexed by symbol. An entry is `rank << 4 | code length`, where the rank counts the smaller
  /// symbols with the same code length.
  Array<u16, Alphabet::symbols> ranks;
  CountsOfLengths with_length;
};

struct DecoderMemory {
  /// The decoded bytes. A match that was deferred to `copy_matches` holds its distance in its first
  /// two bytes.
  PlaneBytes bytes;
  /// A mask of the bytes of deferred matches, without the first byte of each match.
  Array<u32, mask_words> continues;
  DecodingTable<LiteralsAndLengths> literals;
  DecodingTable<Distances> distances;
  /// A double buffer for two consecutive shares: per byte, the distance to copy it from, or 0.
  Array<u16, 2 * share_bytes> copy_distances;
  /// The encoded size of each share, in bits.
  PrefixSums bits;
  /// The block's offsets in the stream and in the side index.
  u32 in_stream;
  u32 in_index;
  u32 header_bits;
  u32 is_header_valid;
  u32 has_deferred_matches;
};

template <class Team>
struct Decoder {
  SLUICE_PORTABLE void run() {
    if (!locate()) return refuse();
    if (record_bytes == 0) return copy_stored();
    if (record_bytes < record_header_bytes || record[2] > 16) return refuse();
    team.each([&](u32 thread) {
      if (thread == team_size - 1) shared.is_header_valid = read_header() ? 1 : 0;
      if (thread + 1 >= block.shares()) return;
      BitReader in(record, record_bytes, 8 * record_header_bytes + thread * record[2]);
      shared.bits.set(team, thread, (load(record, 2) + in.read(record[2])) & 0xffff);
    });
    if (shared.is_header_valid == 0) return refuse();
    team.for_each(LiteralsAndLengths::symbols, [&](u32 symbol) {
      shared.literals.fill(symbol);
      if (symbol < Distances::symbols) shared.distances.fill(symbol);
    });
    team.for_each(block.shares(), [&](u32 share) {
      if (!decode_share(share)) refuse();
    });
    if (shared.has_deferred_matches != 0) copy_matches();
    put_values([&](u32 index) { return shared.bytes.byte(index); });
  }

  SLUICE_PORTABLE void refuse() const { team.atomic_min(block.chunk.results, u64{0}); }

  template <class Get>
  SLUICE_PORTABLE void put_values(const Get& get) const {
    u8* values = block.values();
    const u32 width = block.chunk.width;
    team.move_each(block.held, get,
                   [&](u32 index, u8 value) { values[u64{index * width}] = value; });
  }

  /// Finds the block in the stream and its record in the side index. Returns false if either is
  /// outside the chunk.
  SLUICE_PORTABLE bool locate() {
    const DeflateChunk& chunk = block.chunk;
    const u8* directory = chunk.stored + chunk.stream_bytes;
    if (chunk.index_bytes < chunk.blocks() * directory_entry_bytes) return false;
    const auto sizes_of = [&](u32 number) {
      return static_cast<u32>(load(directory + u64{number} * directory_entry_bytes, 4));
    };
    team.each([&](u32 thread) {
      shared.bits.clear(thread);
      if (thread > 0) return;
      shared.has_deferred_matches = 0;
      shared.in_stream = zlib_header_bytes;
      shared.in_index = chunk.blocks() * directory_entry_bytes;
    });
    team.for_each(block.number, [&](u32 earlier) {
      team.atomic_add(&shared.in_stream, sizes_of(earlier) & 0xffff);
      team.atomic_add(&shared.in_index, sizes_of(earlier) >> 16);
    });
    stream_bytes = sizes_of(block.number) & 0xffff;
    record_bytes = sizes_of(block.number) >> 16;
    if (stream_bytes <= stored_header_bytes ||
        u64{shared.in_stream} + stream_bytes + trailer_bytes > chunk.stream_bytes ||
        u64{shared.in_index} + record_bytes > chunk.index_bytes)
      return false;
    stream = chunk.stored + shared.in_stream;
    record = directory + shared.in_index;
    return true;
  }

  SLUICE_PORTABLE void copy_stored() const {
    if (stream_bytes != stored_header_bytes + block.size || stream[0] != 0 ||
        load(stream + 1, 4) != (~block.size << 16 | block.size))
      return refuse();
    put_values([&](u32 index) { return stream[stored_header_bytes + index]; });
  }

  /// Reads the block's header. Returns false unless it has the form that the encoder writes and
  /// both Huffman codes are complete.
  SLUICE_PORTABLE bool read_header() const {
    BitReader in(stream, stream_bytes, 0);
    if (in.read(17) != block_prefix || in.read(30) != (lengths_of_length_codes & low_bits(30)) ||
        in.read(27) != lengths_of_length_codes >> 30)
      return false;
    shared.literals.with_length = shared.distances.with_length = {};
    shared.literals.ranks = {};
    shared.distances.ranks = {};
    u32 symbol = 0;
    while (symbol < all_symbols) {
      const u32 length = reversed_code(in.read(4), 4);
      if (length >= few_zeros) {
        symbol += length == few_zeros ? 3 + in.take(3) : 11 + in.take(7);
        continue;
      }
      if (!(symbol < LiteralsAndLengths::symbols
                ? shared.literals.add(symbol, length)
                : shared.distances.add(symbol - LiteralsAndLengths::symbols, length)))
        return false;
      ++symbol;
    }
    shared.header_bits = in.position();
    return symbol == all_symbols && shared.literals.is_complete() && shared.distances.is_complete();
  }

  /// Decodes one share. Each iteration produces one byte, so that the threads of a warp do not
  /// diverge.
  SLUICE_PORTABLE bool decode_share(u32 share) const {
    const u32 first = share * share_bytes;
    const u32 end = min32(first + share_bytes, block.size);
    const u32 start = shared.header_bits + shared.bits.before(share);
    BitReader in(stream, stream_bytes, start);
    bool is_valid = true;
    // The current token's next byte, and how many of its bytes remain.
    u32 value = 0;
    u32 left = 0;
    // Whether the current token is deferred to `copy_matches`. This starts at 1, because the byte
    // before the share is unknown to this thread too.
    u32 is_deferred = 1;
    u32 continues = 0;
    for (u32 index = first; index < end; ++index) {
      if (left > 0) {
        continues |= is_deferred << index % 32;
        value >>= 8 * is_deferred;
      } else if (const u32 symbol = shared.literals.decode(in); symbol < end_of_block) {
        value = symbol;
        left = 1;
        is_deferred = 0;
      } else {
        const u32 number = symbol - (end_of_block + 1);
        left = shortest_match + excess_of(number % 32, 2, in);
        const u32 distance = 1 + excess_of(shared.distances.decode(in), 1, in);
        is_valid &= number < 28 && left <= end - index && distance <= index;
        if (distance > 1) is_deferred = 1;
        if (is_deferred != 0) value = distance;
      }
      --left;
      shared.bytes.byte(index) = static_cast<u8>(value);
      if (index % 32 < 31 && index + 1 < end) continue;
      shared.continues[index / 32] = continues;
      if (continues != 0) team.atomic_or(&shared.has_deferred_matches, 1);
      continues = 0;
    }
    if (end < block.size) return is_valid && in.position() == start + shared.bits.values[share];
    return is_valid && shared.literals.decode(in) == end_of_block && in.take(3) == 0 &&
           (in.position() + 7) / 8 + 4 == stream_bytes &&
           load(stream + stream_bytes - 4, 4) == 0xffff0000;
  }

  /// The inverse of `coded_length` if `precision` is 2, and of `coded_distance` if it is 1.
  SLUICE_PORTABLE static u32 excess_of(u32 number, u32 precision, BitReader& in) {
    const u32 count = number >> precision > 0 ? (number >> precision) - 1 : 0;
    return ((number - (count << precision)) << count) + in.take(count);
  }

  [[nodiscard]] SLUICE_PORTABLE u32 distance_of(u32 index) const {
    const auto continues = [&](u32 at) {
      return at < block.size && (shared.continues[at / 32] >> at % 32 & 1) != 0;
    };
    if (!continues(index) && !continues(index + 1)) return 0;
    // The search ends within the share, because a share's first byte never continues a match.
    u32 word = index / 32;
    u32 starts = ~shared.continues[word] & ~0U >> (31 - index % 32);
    while (starts == 0) starts = ~shared.continues[--word];
    const u32 start = 32 * word + highest_set_bit(starts);
    const u32 distance = shared.bytes.byte(start) | u32{shared.bytes.byte(start + 1)} << 8;
    return distance <= start ? distance : 0;
  }

  /// Copies the deferred matches, one share at a time with one thread per byte. A source byte in
  /// the same share may itself belong to a match, so such chains are followed.
  SLUICE_PORTABLE void copy_matches() const {
    static_assert(share_bytes == team_size);
    const auto reach = [&](u32 index) -> u16& {
      return shared.copy_distances[index % (2 * share_bytes)];
    };
    for (u32 next = 0; next <= block.shares() * share_bytes; next += share_bytes) {
      team.each([&](u32 thread) {
        reach(next + thread) = static_cast<u16>(distance_of(next + thread));
        if (next == 0) return;
        const u32 first = next - share_bytes;
        u32 source = first + thread;
        while (source >= first && reach(source) > 0) source -= reach(source);
        if (source < first + thread) shared.bytes.byte(first + thread) = shared.bytes.byte(source);
      });
    }
  }

  const Team& team;
  const Block block;
  DecoderMemory& shared;
  // Each thread has its own copy of these members, and all copies are equal.
  const u8* stream = nullptr;
  const u8* record = nullptr;
  u32 stream_bytes = 0;
  u32 record_bytes = 0;
};

}  // namespace deflate

template <class Team>
SLUICE_PORTABLE void inflate_blocks(const Team& team, const DeflateArguments& arguments,
                                    deflate::DecoderMemory& shared) {
  deflate::Decoder<Team>{team, deflate::block_of(arguments, team.number), shared}.run();
}

}  // namespace sluice::detail::kernels
