#pragma once

#include "kernels/deflate_format.hpp"

// The kernel that joins the encoder's blocks into a chunk's zlib stream and its side index.
namespace sluice::detail::kernels {
namespace deflate {

SLUICE_PORTABLE BlockSummary summary_of(const DeflateChunk& chunk, u32 block) {
  return bit_cast<BlockSummary>(chunk.results[block]);
}

SLUICE_PORTABLE u32 adler32_of(const DeflateChunk& chunk) {
  u32 sum = 1;
  u32 weighted = 0;
  for (u32 number = 0; number < chunk.blocks(); ++number) {
    const u32 first = number % chunk.blocks_in_plane() * block_bytes;
    const BlockSummary block = summary_of(chunk, number);
    weighted += min32(block_bytes, chunk.count - first) * sum + block.weighted_sum;
    weighted %= adler_modulus;
    sum = (sum + block.sum) % adler_modulus;
  }
  return weighted << 16 | sum;
}

}  // namespace deflate

template <class Team>
SLUICE_PORTABLE void gather_blocks(const Team& team, const DeflateArguments& arguments) {
  using namespace deflate;
  const deflate::Block block = block_of(arguments, team.number);
  const DeflateChunk& chunk = block.chunk;
  u8* const directory = chunk.stored + chunk.stream_bytes;
  u32 in_stream = zlib_header_bytes;
  u32 in_index = chunk.blocks() * directory_entry_bytes;
  for (u32 earlier = 0; earlier < block.number; ++earlier) {
    in_stream += summary_of(chunk, earlier).stream_bytes;
    in_index += summary_of(chunk, earlier).record_bytes;
  }
  // Copies whole words, except for the unaligned bytes at both ends. Reading one word too far is
  // safe, because a slot has a margin.
  const auto copy = [&](u8* to, u32 from, u32 size) {
    const u32 head = min32(size, (0 - reinterpret_cast<u64>(to)) % 4);
    const u32 words = (size - head) / 4;
    const auto* source = reinterpret_cast<const u32*>(block.slot()) + (from + head) / 4;
    auto* target = reinterpret_cast<u32*>(to + head);
    const u32 shift = (from + head) % 4 * 8;
    team.move_each(
        words,
        [&](u32 word) {
          return static_cast<u32>((u64{source[word + 1]} << 32 | source[word]) >> shift);
        },
        [&](u32 word, u32 value) { target[word] = value; });
    team.for_each(size - 4 * words, [&](u32 index) {
      const u32 place = index < head ? index : index + 4 * words;
      to[place] = block.slot()[from + place];
    });
  };
  const BlockSummary own = summary_of(chunk, block.number);
  copy(chunk.stored + in_stream, 0, own.stream_bytes);
  copy(directory + in_index, own.stream_bytes, own.record_bytes);
  team.for_each(1, [&](u32) {
    store(directory + u64{block.number} * directory_entry_bytes, directory_entry_bytes,
          own.stream_bytes | u32{own.record_bytes} << 16);
    if (block.number > 0) return;
    // The zlib header: a window of 32 KiB, and the fastest level.
    store(chunk.stored, zlib_header_bytes, 0x0178);
    store(directory - trailer_bytes, 2, 0x0003);
    store(directory - 4, 4, swap_bytes(adler32_of(chunk), 4));
  });
}

}  // namespace sluice::detail::kernels
