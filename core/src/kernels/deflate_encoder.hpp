#pragma once

#include "kernels/deflate_search.hpp"
#include "kernels/huffman_code.hpp"

// The kernel that compresses each block of a chunk to DEFLATE, into the block's own workspace slot.
// It uses only integer arithmetic, so a CPU and every GPU produce the same bytes.
namespace sluice::detail::kernels {
namespace deflate {

/// ORs bits into zeroed words. Other threads may write to the same words.
template <class Team>
struct BitWriter {
  SLUICE_PORTABLE BitWriter(const Team& own, u32* words, u32 position)
      : team(own), next(words + position / 32), count(position % 32) {}

  /// Appends at most 32 bits.
  SLUICE_PORTABLE void put(u32 bits, u32 length) {
    held |= u64{bits} << count;
    if ((count += length) < 32) return;
    team.atomic_or(next++, static_cast<u32>(held));
    held >>= 32;
    count -= 32;
  }
  SLUICE_PORTABLE void flush() {
    if (held != 0) team.atomic_or(next, static_cast<u32>(held));
  }

  const Team& team;
  u32* next;
  u32 count;
  u64 held = 0;
};

struct EncoderMemory {
  /// Room for a block's header: the fixed fields, and 4 bits per code length.
  static constexpr u32 header_words = (74 + 4 * all_symbols) / 32 + 1;

  Tokens tokens;
  HuffmanCode<LiteralsAndLengths> literals;
  HuffmanCode<Distances> distances;
  HuffmanBuilder builder;
  /// The encoded size of each thread's tokens, in bits.
  PrefixSums bits;
  Array<u32, header_words> header;
  u32 header_bits;
  struct Totals {
    u32 sum;
    u32 weighted_sum;
    u32 tokens;
    /// The sum over all symbols of `count * fixed_point_log2(count)`.
    u32 weighted_logs;
    SearchCounts search;
    /// The maximum and the complemented minimum of the shares' sizes in bits, excluding the last
    /// share.
    u32 max_bits;
    u32 min_bits_inverted;
  } totals;
};

template <class Team>
struct Encoder {
  SLUICE_PORTABLE void run() {
    team.for_each(1, [&](u32) { shared.totals = {}; });
    load_plane();
    team.each([&](u32 thread) {
      add_to_adler(thread);
      team.atomic_add(&shared.totals.search.repeats,
                      shared.tokens.mark_repeats(thread, block.size));
    });
    team.for_each(max_shares, [&](u32 share) { shared.tokens.keep_runs(share); });
    const bool is_noise = looks_like_noise();
    if (!is_noise) count_tokens(mask_words_in_row);
    const u32 estimate = is_noise ? 8 * block.size : estimate_bits();
    const bool has_searched =
        Search<Team>{team, block, shared.tokens, shared.totals.search, shared.bits.values, estimate}
            .run();
    if (!has_searched && saves_too_little(estimate, block.size)) return store();
    if (has_searched) count_tokens(mask_words_in_row);
    shared.builder.build(team, shared.literals);
    shared.builder.build(team, shared.distances);
    measure();
    const u32 end =
        shared.header_bits + shared.bits.before(team_size) + shared.literals.lengths[end_of_block];
    // An empty stored block follows, so that the block ends on a byte boundary.
    const u32 stream_bytes = (end + 3 + 7) / 8 + 4;
    const u32 record_bytes = record_header_bytes + ((block.shares() - 1) * excess_width() + 7) / 8;
    if (stream_bytes + record_bytes >= block.size + stored_header_bytes) {
      // The search has overwritten some bytes with match distances, so load them again.
      if (has_searched) load_plane();
      return store();
    }
    emit(stream_bytes, record_bytes);
    report(stream_bytes, record_bytes);
  }

  SLUICE_PORTABLE void load_plane() {
    PlaneBytes& bytes = shared.tokens.bytes;
    const u8* values = block.values();
    const u32 width = block.chunk.width;
    team.for_each(block.held < block_bytes ? block_bytes / 4 : 0,
                  [&](u32 word) { bytes.word(word) = 0; });
    team.move_each(
        block.held, [&](u32 index) { return values[u64{index * width}]; },
        [&](u32 index, u8 value) { bytes.byte(index) = value; });
  }

  SLUICE_PORTABLE void add_to_adler(u32 thread) {
    const u32 first = thread * row_bytes;
    u32 sum = 0;
    // The sum of each byte times its position in the row.
    u32 moment = 0;
    SLUICE_UNROLLED
    for (u32 step = 0; step < row_bytes / 4; ++step) {
      const u32 word = shared.tokens.bytes.word(first / 4 + step);
      const u32 even = word & 0x00ff00ff;
      const u32 odd = word >> 8 & 0x00ff00ff;
      const u32 own = (even + odd) * 0x00010001 >> 16;
      sum += own;
      moment += 4 * step * own + ((even * 0x00000002 + odd * 0x00010003) >> 16);
    }
    if (sum == 0) return;
    team.atomic_add(&shared.totals.sum, sum);
    team.atomic_add(&shared.totals.weighted_sum,
                    ((block.size - first) * sum - moment) % adler_modulus);
  }

  /// Whether `bits` saves at most about 1% of `bytes`. So small a gain is not worth the time to
  /// encode or to decode.
  SLUICE_PORTABLE static bool saves_too_little(u32 bits, u32 bytes) {
    return bits >= 8 * bytes - bytes / 12;
  }

  /// Whether a sample of a quarter of the block is incompressible. Most byte planes of doubles are
  /// noise.
  SLUICE_PORTABLE bool looks_like_noise() {
    if (block.size < block_bytes || shared.totals.search.repeats > block_bytes / 128) return false;
    count_tokens(1);
    return saves_too_little(estimate_bits(), block_bytes / mask_words_in_row);
  }

  /// Counts the symbols of the tokens that begin in the first `words` mask words of each row.
  SLUICE_PORTABLE void count_tokens(u32 words) {
    auto& counts = shared.literals.table;
    auto& distances = shared.distances.table;
    team.for_each(LiteralsAndLengths::symbols, [&](u32 symbol) {
      counts[symbol] = symbol == end_of_block ? 1 : 0;
      if (symbol == 0) shared.totals.tokens = shared.totals.weighted_logs = 0;
      // A Huffman code needs at least two symbols.
      if (symbol < Distances::symbols) distances[symbol] = symbol < 2 ? 1 : 0;
    });
    team.each([&](u32 thread) {
      shared.tokens.for_each(
          thread, words, block.size, [&](u32 value) { team.atomic_add(&counts[value], 1); },
          [&](Coded length, Coded distance) {
            team.atomic_add(&counts[length.symbol], 1);
            team.atomic_add(&distances[distance.symbol], 1);
          });
    });
  }

  /// The entropy, in bits, of the literals and lengths that have been counted.
  SLUICE_PORTABLE u32 estimate_bits() {
    EncoderMemory::Totals& totals = shared.totals;
    team.for_each(LiteralsAndLengths::symbols, [&](u32 symbol) {
      const u32 count = shared.literals.table[symbol];
      if (count == 0) return;
      team.atomic_add(&totals.tokens, count);
      team.atomic_add(&totals.weighted_logs, count * fixed_point_log2(count));
    });
    const u32 bits = (totals.tokens * fixed_point_log2(totals.tokens) - totals.weighted_logs) / 256;
    // This barrier ensures that all threads have read the totals before a later count clears them.
    team.each([](u32) {});
    return bits;
  }

  SLUICE_PORTABLE void write_header() {
    shared.header = {};
    BitWriter out(team, &shared.header[0], 0);
    u32 written = 0;
    const auto put = [&](u32 bits, u32 length) {
      out.put(bits, length);
      written += length;
    };
    put(block_prefix, 17);
    put(lengths_of_length_codes & 0xffffffff, 32);
    put(lengths_of_length_codes >> 32, 25);
    u32 zeros = 0;
    const auto put_zeros = [&] {
      for (u32 run = 0; zeros >= 11; zeros -= run) {
        run = min32(zeros, 138);
        put(reversed_code(many_zeros, 4) | (run - 11) << 4, 11);
      }
      zeros >= 3 ? put(reversed_code(few_zeros, 4) | (zeros - 3) << 4, 7) : put(0, 4 * zeros);
      zeros = 0;
    };
    const auto put_lengths = [&](const auto& lengths) {
      for (const u32 length : lengths.elements) {
        if (length == 0) {
          ++zeros;
          continue;
        }
        put_zeros();
        put(reversed_code(length, 4), 4);
      }
    };
    put_lengths(shared.literals.lengths);
    put_lengths(shared.distances.lengths);
    put_zeros();
    out.flush();
    shared.header_bits = written;
  }

  [[nodiscard]] SLUICE_PORTABLE u32 bits_of_share(u32 share) const {
    return shared.bits.values[2 * share] + shared.bits.values[2 * share + 1];
  }

  SLUICE_PORTABLE void measure() {
    team.each([&](u32 thread) { shared.bits.clear(thread); });
    team.each([&](u32 thread) {
      u32 bits = 0;
      shared.tokens.for_each(
          thread, mask_words_in_row, block.size,
          [&](u32 value) { bits += shared.literals.lengths[value]; },
          [&](Coded length, Coded distance) {
            bits += shared.literals.lengths[length.symbol] + length.extra_count +
                    shared.distances.lengths[distance.symbol] + distance.extra_count;
          });
      shared.bits.set(team, thread, bits);
    });
    team.each([&](u32 thread) {
      if (thread == team_size - 1) write_header();
      if (thread + 1 >= block.shares()) return;
      team.atomic_max(&shared.totals.max_bits, bits_of_share(thread));
      team.atomic_max(&shared.totals.min_bits_inverted, ~bits_of_share(thread));
    });
  }

  [[nodiscard]] SLUICE_PORTABLE u32 excess_width() const {
    if (block.shares() == 1) return 0;
    return highest_set_bit((shared.totals.max_bits - ~shared.totals.min_bits_inverted) << 1 | 1);
  }

  SLUICE_PORTABLE void emit_tokens(u32 thread, u32* words) {
    BitWriter out(team, words, shared.header_bits + shared.bits.before(thread));
    const auto put = [&](const auto& code, Coded coded) {
      const u32 entry = code.table[coded.symbol];
      out.put((entry & 0xffff) | coded.extra << (entry >> 16), (entry >> 16) + coded.extra_count);
    };
    shared.tokens.for_each_in_order(
        thread, block.size,
        [&](u32 value) {
          put(shared.literals, {value, 0, 0});
        },
        [&](Coded length, Coded distance) {
          put(shared.literals, length);
          put(shared.distances, distance);
        });
    if (thread == team_size - 1) put(shared.literals, {end_of_block, 0, 0});
    out.flush();
  }

  /// Writes the encoded block to its slot, directly followed by its record for the side index.
  SLUICE_PORTABLE void emit(u32 stream_bytes, u32 record_bytes) {
    auto* words = reinterpret_cast<u32*>(block.slot());
    team.for_each((stream_bytes + record_bytes + 3) / 4, [&](u32 word) {
      words[word] = word < EncoderMemory::header_words ? shared.header[word] : 0;
    });
    team.each([&](u32 thread) {
      emit_tokens(thread, words);
      const u32 least = ~shared.totals.min_bits_inverted & 0xffff;
      const u32 width = excess_width();
      if (thread + 1 < block.shares()) {
        BitWriter out(team, words, 8 * (stream_bytes + record_header_bytes) + thread * width);
        out.put(bits_of_share(thread) - least, width);
        out.flush();
      }
      if (thread != team_size - 1) return;
      BitWriter out(team, words, 8 * (stream_bytes - 2));
      out.put(0xffff, 16);
      out.put(least | width << 16, 24);
      out.flush();
    });
  }

  SLUICE_PORTABLE void store() {
    PlaneBytes& bytes = shared.tokens.bytes;
    auto* words = reinterpret_cast<u32*>(block.slot());
    team.for_each((stored_header_bytes + block.size + 3) / 4, [&](u32 word) {
      const u32 lengths = ~block.size << 16 | block.size;
      words[word] = word == 0   ? lengths << 8
                    : word == 1 ? lengths >> 24 | bytes.word(0) << 8
                                : bytes.four_at(4 * word - stored_header_bytes);
    });
    report(stored_header_bytes + block.size, 0);
  }

  SLUICE_PORTABLE void report(u32 stream_bytes, u32 record_bytes) {
    team.for_each(1, [&](u32) {
      block.chunk.results[block.number] =
          bit_cast<u64>(BlockSummary{static_cast<u16>(stream_bytes), static_cast<u16>(record_bytes),
                                     static_cast<u16>(shared.totals.sum % adler_modulus),
                                     static_cast<u16>(shared.totals.weighted_sum % adler_modulus)});
    });
  }

  const Team& team;
  const Block block;
  EncoderMemory& shared;
};

}  // namespace deflate

template <class Team>
SLUICE_PORTABLE void deflate_blocks(const Team& team, const DeflateArguments& arguments,
                                    deflate::EncoderMemory& shared) {
  deflate::Encoder<Team>{team, deflate::block_of(arguments, team.number), shared}.run();
}

}  // namespace sluice::detail::kernels
