#pragma once

#include "kernels/deflate_format.hpp"

// The kernel that decodes what the encoder writes, and no other DEFLATE. Whatever the stream and
// its side index hold, it stays within them and within the chunk's values, and each loop has a
// fixed bound. It leaves the Adler-32 unchecked, since checksums of the values follow it.
namespace sluice::detail::kernels {
namespace deflate {

/// Takes bits from some bytes, by aligned words. Past their end it gives the last word again.
struct BitReader {
  SLUICE_PORTABLE BitReader(const u8* bytes, u32 size, u32 position)
      : skipped(reinterpret_cast<u64>(bytes) % 4),
        words(reinterpret_cast<const u32*>(bytes - skipped)),
        last((skipped + size - 1) / 4),
        next((8 * skipped + position) / 32) {
    refill();
    drop((8 * skipped + position) % 32);
  }

  /// Afterwards `held` has 32 bits or more.
  SLUICE_PORTABLE void refill() {
    if (count >= 32) return;
    held |= u64{words[lesser32(next++, last)]} << count;
    count += 32;
  }
  SLUICE_PORTABLE void drop(u32 length) {
    held >>= length;
    count -= length;
  }
  /// Of those that are held, and fewer than 32.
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

  /// For one thread, symbol after symbol. False if the length is too great.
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
  /// For each symbol of a complete code, in any order.
  SLUICE_PORTABLE void fill(u32 symbol) {
    const u32 length = ranks[symbol] & 15;
    if (length == 0) return;
    for (u32 bits = canonical_code(with_length, length, ranks[symbol] >> 4); bits < size;
         bits += 1U << length)
      entries[bits] = static_cast<u16>(symbol << 4 | length);
  }
  /// At least 21 bits are held afterwards.
  SLUICE_PORTABLE u32 decode(BitReader& in) const {
    in.refill();
    const u32 entry = entries[static_cast<u32>(in.held) % size];
    in.drop(entry & 15);
    return entry >> 4;
  }

  /// By the next bits of the stream: a symbol, and in the low 4 bits the length of its code.
  Array<u16, size> entries;
  /// For each symbol, how many smaller ones have its length, and that length as in `entries`.
  Array<u16, Alphabet::symbols> ranks;
  CountsOfLengths with_length;
};

struct DecoderMemory {
  /// A match that its thread could not copy has its distance in its first two bytes.
  PlaneBytes bytes;
  /// The bytes of those matches, but for the first of each.
  Array<u32, mask_words> continues;
  DecodingTable<LiteralsAndLengths> literals;
  DecodingTable<Distances> distances;
  /// For two shares in turn: how far back each byte is to be fetched, or 0.
  Array<u16, 2 * share_bytes> reaches;
  /// Of each share.
  PrefixSums bits;
  /// The bytes of the earlier blocks, in the stream and in the side index.
  u32 in_stream;
  u32 in_index;
  u32 header_bits;
  u32 is_header_right;
  u32 has_matches_left;
};

template <class Team>
struct Decoder {
  SLUICE_PORTABLE void run() {
    if (!locate()) return refuse();
    if (record_bytes == 0) return copy_stored();
    if (record_bytes < record_header_bytes || record[2] > 16) return refuse();
    team.each([&](u32 thread) {
      if (thread == team_size - 1) shared.is_header_right = read_header() ? 1 : 0;
      if (thread + 1 >= block.shares()) return;
      BitReader in(record, record_bytes, 8 * record_header_bytes + thread * record[2]);
      shared.bits.set(team, thread, (load(record, 2) + in.read(record[2])) & 0xffff);
    });
    if (shared.is_header_right == 0) return refuse();
    team.for_each(LiteralsAndLengths::symbols, [&](u32 symbol) {
      shared.literals.fill(symbol);
      if (symbol < Distances::symbols) shared.distances.fill(symbol);
    });
    team.for_each(block.shares(), [&](u32 share) {
      if (!decode_share(share)) refuse();
    });
    if (shared.has_matches_left != 0) copy_matches();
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

  /// Finds the block and its record. False if either lies outside the chunk.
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
      shared.has_matches_left = 0;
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

  /// False unless it has the encoder's form, and codes that are complete.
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

  /// Each turn gives one byte, so that the threads of a warp stay together.
  SLUICE_PORTABLE bool decode_share(u32 share) const {
    const u32 first = share * share_bytes;
    const u32 end = lesser32(first + share_bytes, block.size);
    const u32 start = shared.header_bits + shared.bits.before(share);
    BitReader in(stream, stream_bytes, start);
    bool is_right = true;
    // Of the token that is under way: its next byte, and how many are to come.
    u32 value = 0;
    u32 left = 0;
    // Whether that token is left for `copy_matches`. What lies before the share is unknown too.
    u32 is_unknown = 1;
    u32 continues = 0;
    for (u32 index = first; index < end; ++index) {
      if (left > 0) {
        continues |= is_unknown << index % 32;
        value >>= 8 * is_unknown;
      } else if (const u32 symbol = shared.literals.decode(in); symbol < end_of_block) {
        value = symbol;
        left = 1;
        is_unknown = 0;
      } else {
        const u32 number = symbol - (end_of_block + 1);
        left = shortest_match + excess_of(number % 32, 2, in);
        const u32 distance = 1 + excess_of(shared.distances.decode(in), 1, in);
        is_right &= number < 28 && left <= end - index && distance <= index;
        if (distance > 1) is_unknown = 1;
        if (is_unknown != 0) value = distance;
      }
      --left;
      shared.bytes.byte(index) = static_cast<u8>(value);
      if (index % 32 < 31 && index + 1 < end) continue;
      shared.continues[index / 32] = continues;
      if (continues != 0) team.atomic_or(&shared.has_matches_left, 1);
      continues = 0;
    }
    if (end < block.size) return is_right && in.position() == start + shared.bits.values[share];
    return is_right && shared.literals.decode(in) == end_of_block && in.take(3) == 0 &&
           (in.position() + 7) / 8 + 4 == stream_bytes &&
           load(stream + stream_bytes - 4, 4) == 0xffff0000;
  }

  /// Undoes `coded_length` with 2 bits of precision, and `coded_distance` with 1.
  SLUICE_PORTABLE static u32 excess_of(u32 number, u32 precision, BitReader& in) {
    const u32 count = number >> precision > 0 ? (number >> precision) - 1 : 0;
    return ((number - (count << precision)) << count) + in.take(count);
  }

  [[nodiscard]] SLUICE_PORTABLE u32 reach_of(u32 index) const {
    const auto continues = [&](u32 at) {
      return at < block.size && (shared.continues[at / 32] >> at % 32 & 1) != 0;
    };
    if (!continues(index) && !continues(index + 1)) return 0;
    // The first byte of a share continues nothing.
    u32 word = index / 32;
    u32 starts = ~shared.continues[word] & ~0U >> (31 - index % 32);
    while (starts == 0) starts = ~shared.continues[--word];
    const u32 start = 32 * word + highest_set_bit(starts);
    const u32 distance = shared.bytes.byte(start) | u32{shared.bytes.byte(start + 1)} << 8;
    return distance <= start ? distance : 0;
  }

  /// Share after share, with a thread for each byte. A source within the share may be a match too.
  SLUICE_PORTABLE void copy_matches() const {
    static_assert(share_bytes == team_size);
    const auto reach = [&](u32 index) -> u16& { return shared.reaches[index % (2 * share_bytes)]; };
    for (u32 next = 0; next <= block.shares() * share_bytes; next += share_bytes) {
      team.each([&](u32 thread) {
        reach(next + thread) = static_cast<u16>(reach_of(next + thread));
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
  // Each thread has its own copy of these, and all are equal.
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
