#pragma once

#include <cstddef>
#include <cstdint>

#include <sluice/kernel/ring_set.hpp>
#include <sluice/space.hpp>

namespace sluice::bench {

enum class Consumer {
  /// Nothing consumes the data, and each read has its own destination.
  absent,
  /// A team computes the digest of a round before it submits the next round.
  after_each_round,
  /// A team computes the digest of one round while the next round arrives in a second tile.
  overlapped,
};

/// The arguments of the `kernel` suite's kernel. Teams work in rounds of `depth` reads, one per
/// thread. All pointers refer to memory that the kernel can access.
struct ScatteredReads {
  Backend backend = Backend::host;
  Consumer consumer = Consumer::absent;
  std::uint32_t teams = 1;
  std::uint32_t depth = 1;
  std::uint64_t size = 0;
  std::uint64_t requests = 0;
  const std::uint64_t* offsets = nullptr;
  /// The destination. With a consumer, it holds two tiles per team, each the size of a round.
  std::byte* memory = nullptr;
  /// If set, the kernel reads the file through this mapping, and issues no commands.
  const std::byte* mapping = nullptr;
  /// Per round: the time from submission until the team has the data, and the data's digest.
  std::uint64_t* nanoseconds = nullptr;
  std::uint64_t* digests = nullptr;
  /// If true, `memory` is written to the file instead. Writes allow neither a consumer nor a
  /// mapping.
  bool writes = false;

  [[nodiscard]] SLUICE_FUNCTION std::uint64_t rounds() const {
    return (requests + depth - 1) / depth;
  }
  [[nodiscard]] SLUICE_FUNCTION std::uint64_t requests_in(std::uint64_t round) const {
    return requests - round * depth < depth ? requests - round * depth : depth;
  }
};

/// A round's digest is the sum of this function over its words. Computing it takes about as long as
/// reading the words.
SLUICE_FUNCTION std::uint64_t digest_of(std::uint64_t word, std::uint64_t place) {
  word += (place + 1) * 0x9e3779b97f4a7c15;
  for (int step = 0; step < 16; ++step) word = (word ^ (word >> 29)) * 0xbf58476d1ce4e5b9;
  return word;
}

/// The largest team size of these kernels, and the default number of teams and reads per round.
[[nodiscard]] std::uint32_t most_depth(Backend backend);
[[nodiscard]] std::uint32_t usual_teams(Backend backend);
[[nodiscard]] std::uint32_t usual_depth(Backend backend, std::uint64_t size);
/// Blocks until the kernel has ended. `rings` is ignored if `reads.mapping` is set.
void run_kernel(const ScatteredReads& reads, const detail::RingSet& rings);

}  // namespace sluice::bench
