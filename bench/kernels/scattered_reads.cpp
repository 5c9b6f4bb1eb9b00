#include "kernels/scattered_reads.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>

#include <sluice/kokkos/kernel_reader.hpp>

// Not in an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::bench {

using detail::Chunk;
using detail::nanoseconds_now;
using Tile = Kokkos::View<char*, Kokkos::AnonymousSpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

constexpr int most_threads = 256;

template <class Exec>
struct ScatteredKernel {
  template <bool writes>
  struct Placed {};
  struct Consumed {};
  struct Mapped {};
  using Team = typename Kokkos::TeamPolicy<Exec>::member_type;

  ScatteredReads reads;
  KernelIo io;

  template <bool writes>
  KOKKOS_FUNCTION void operator()(Placed<writes>, const Team& team) const {
    std::uint64_t next = own_offset(team, team.league_rank());
    for (std::uint64_t round = team.league_rank(); round < reads.rounds(); round += reads.teams) {
      const std::uint64_t offset = next;
      next = own_offset(team, round + reads.teams);
      const std::uint64_t start = nanoseconds_now();
      const Tile tile = own_tile(team, round, place_of(round));
      const KernelStatus status =
          writes ? io.write_each(team, tile, offset) : io.read_each(team, tile, offset);
      if (status != KernelStatus::ok) return;
      note_time(team, round, start);
    }
  }

  KOKKOS_FUNCTION void operator()(Consumed, const Team& team) const {
    // Each iteration submits one round and digests the previous round. With `overlapped`, the
    // digest runs while the new round is in flight.
    for (std::uint64_t turn = 0;; ++turn) {
      const std::uint64_t round = team.league_rank() + turn * reads.teams;
      const bool overlaps = reads.consumer == Consumer::overlapped;
      if (turn > 0 && (!overlaps || round >= reads.rounds()))
        digest_tile(team, round - reads.teams, turn - 1);
      if (round >= reads.rounds()) return;
      const std::uint64_t start = nanoseconds_now();
      KernelTicket ticket = io.submit_read_each(team, own_tile(team, round, tile_of(team, turn)),
                                                own_offset(team, round));
      if (turn > 0 && overlaps) digest_tile(team, round - reads.teams, turn - 1);
      if (io.wait(team, ticket) != KernelStatus::ok) return;
      note_time(team, round, start);
    }
  }

  KOKKOS_FUNCTION void operator()(Mapped, const Team& team) const {
    for (std::uint64_t round = team.league_rank(); round < reads.rounds(); round += reads.teams) {
      const std::uint64_t start = nanoseconds_now();
      const std::uint64_t* offsets = reads.offsets + round * reads.depth;
      const auto size = static_cast<std::uint32_t>(reads.size);
      const auto stored_chunk = [&](std::uint32_t at) {
        return *reinterpret_cast<const Chunk*>(reads.mapping + offsets[at / size] + at % size);
      };
      if (reads.consumer == Consumer::absent) {
        copy(team, round, stored_chunk);
      } else {
        digest(team, round, stored_chunk);
      }
      team.team_barrier();
      note_time(team, round, start);
    }
  }

  KOKKOS_FUNCTION std::byte* place_of(std::uint64_t round) const {
    return reads.memory + round * reads.depth * reads.size;
  }
  KOKKOS_FUNCTION std::byte* tile_of(const Team& team, std::uint64_t turn) const {
    return place_of(2 * team.league_rank() + turn % 2);
  }
  KOKKOS_FUNCTION std::uint32_t bytes_in(std::uint64_t round) const {
    return static_cast<std::uint32_t>(reads.requests_in(round) * reads.size);
  }
  KOKKOS_FUNCTION bool takes_part(const Team& team, std::uint64_t round) const {
    return round * reads.depth < reads.requests &&
           static_cast<std::uint64_t>(team.team_rank()) < reads.requests_in(round);
  }
  KOKKOS_FUNCTION Tile own_tile(const Team& team, std::uint64_t round, std::byte* all) const {
    return Tile(reinterpret_cast<char*>(all) + team.team_rank() * reads.size,
                takes_part(team, round) ? reads.size : 0);
  }
  KOKKOS_FUNCTION std::uint64_t own_offset(const Team& team, std::uint64_t round) const {
    return takes_part(team, round) ? reads.offsets[round * reads.depth + team.team_rank()] : 0;
  }
  KOKKOS_FUNCTION void note_time(const Team& team, std::uint64_t round, std::uint64_t start) const {
    if (team.team_rank() == 0) reads.nanoseconds[round] = nanoseconds_now() - start;
  }

  /// Copies a round, with as many loads in flight as a KernelReader's own copy has.
  template <class ChunkAt>
  KOKKOS_FUNCTION void copy(const Team& team, std::uint64_t round,
                            const ChunkAt& stored_chunk) const {
    constexpr std::uint32_t together = 4;
    const std::uint32_t stride = team.team_size() * sizeof(Chunk);
    const std::uint32_t total = bytes_in(round);
    for (std::uint32_t at = team.team_rank() * sizeof(Chunk); at < total; at += together * stride) {
      Kokkos::Array<Chunk, together> chunks;
      for (std::uint32_t i = 0; i < together; ++i) {
        if (at + i * stride < total) chunks[i] = stored_chunk(at + i * stride);
      }
      for (std::uint32_t i = 0; i < together; ++i) {
        if (at + i * stride < total)
          *reinterpret_cast<Chunk*>(place_of(round) + at + i * stride) = chunks[i];
      }
    }
  }

  template <class ChunkAt>
  KOKKOS_FUNCTION void digest(const Team& team, std::uint64_t round,
                              const ChunkAt& stored_chunk) const {
    std::uint64_t sum = 0;
    Kokkos::parallel_reduce(
        Kokkos::TeamThreadRange(team, static_cast<std::uint32_t>(bytes_in(round) / sizeof(Chunk))),
        [&](std::uint32_t index, std::uint64_t& part) {
          const Chunk chunk = stored_chunk(index * sizeof(Chunk));
          part += digest_of(chunk.low, 2 * index) + digest_of(chunk.high, 2 * index + 1);
        },
        sum);
    if (team.team_rank() == 0) reads.digests[round] = sum;
  }

  KOKKOS_FUNCTION void digest_tile(const Team& team, std::uint64_t round,
                                   std::uint64_t turn) const {
    const std::byte* tile = tile_of(team, turn);
    digest(team, round,
           [&](std::uint32_t at) { return *reinterpret_cast<const Chunk*>(tile + at); });
  }
};

template <class Exec, class Tag>
void launch(const ScatteredKernel<Exec>& kernel, int threads) {
  using Policy = Kokkos::TeamPolicy<Exec, Tag, Kokkos::LaunchBounds<most_threads, 1>>;
  Kokkos::parallel_for("sluice bench: kernel",
                       Policy(static_cast<int>(kernel.reads.teams), threads), kernel);
  detail::fence(Exec(), "sluice bench: the kernel's end");
}

template <class Exec>
void run_on(const ScatteredReads& reads, const detail::RingSet& rings, int threads) {
  using Kernel = ScatteredKernel<Exec>;
  const Kernel kernel{reads, KernelIo(rings)};
  if (reads.mapping != nullptr) return launch<Exec, typename Kernel::Mapped>(kernel, threads);
  if (reads.writes) return launch<Exec, typename Kernel::template Placed<true>>(kernel, threads);
  if (reads.consumer == Consumer::absent)
    return launch<Exec, typename Kernel::template Placed<false>>(kernel, threads);
  launch<Exec, typename Kernel::Consumed>(kernel, threads);
}

std::uint32_t most_depth(Backend backend) {
  return backend != Backend::host ? most_threads
                                  : static_cast<std::uint32_t>(std::min(
                                        Kokkos::DefaultHostExecutionSpace().concurrency(), 64));
}

std::uint32_t usual_teams(Backend backend) {
  return backend != Backend::host ? 128 : most_depth(backend);
}

std::uint32_t usual_depth(Backend backend, std::uint64_t size) {
  if (backend == Backend::host) return 1;
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(128 * 1024 / size, 1, most_threads));
}

void run_kernel(const ScatteredReads& reads, const detail::RingSet& rings) {
  // On a GPU, teams have full size, because threads that issue no read still help to copy.
  if (reads.backend != Backend::host)
    return run_on<Kokkos::DefaultExecutionSpace>(reads, rings, most_threads);
  run_on<Kokkos::DefaultHostExecutionSpace>(reads, rings, static_cast<int>(reads.depth));
}

}  // namespace sluice::bench
