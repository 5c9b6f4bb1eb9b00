#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include <sluice/kernel/primitives.hpp>

// Marks a device function that calls the queue engine. For Sluice's own use.
#define SLUICE_ENGINE_CALL SLUICE_INLINE_ON_AMD KOKKOS_FUNCTION

namespace sluice::detail {

/// Adapts a Kokkos team handle to the `Team` interface of team_round.hpp. Each vector lane counts
/// as a thread.
template <class Member>
struct KokkosTeam {
  const Member& member;

#if SLUICE_ON_DEVICE
  KOKKOS_FUNCTION std::uint32_t rank() const { return threadIdx.y * blockDim.x + threadIdx.x; }
  KOKKOS_FUNCTION std::uint32_t size() const { return blockDim.y * blockDim.x; }
  KOKKOS_FUNCTION bool is_first_lane() const { return threadIdx.x == 0; }
#else
  KOKKOS_FUNCTION std::uint32_t rank() const { return member.team_rank(); }
  KOKKOS_FUNCTION std::uint32_t size() const { return member.team_size(); }
  KOKKOS_FUNCTION bool is_first_lane() const { return true; }
#endif
  KOKKOS_FUNCTION void barrier() const { member.team_barrier(); }
  KOKKOS_FUNCTION std::uint64_t share(std::uint64_t word) const {
    member.team_broadcast(word, 0);
#if !SLUICE_ON_DEVICE
    barrier();  // on the host, team_broadcast is not a barrier
#endif
    return word;
  }
};

}  // namespace sluice::detail
