#pragma once

// A coalesced group, as in CUDA's cooperative groups: the threads of one warp or wavefront that are
// active at a call. On the host, it is one thread.
//
// All threads of the group take each step of the call together, so no thread waits for a thread
// that is not running. The group is a `Team` for the queue engine (see team_round.hpp), and all of
// its threads must make every call.

#include <cstdint>

#include <sluice/kernel/primitives.hpp>

namespace sluice::detail {

/// A subset of a group's threads, as a mask of lanes.
struct LaneSet {
  SLUICE_FUNCTION explicit operator bool() const { return bits != 0; }
  SLUICE_FUNCTION int first() const {
#if SLUICE_ON_DEVICE
    return static_cast<int>(__ffsll(static_cast<long long>(bits))) - 1;
#else
    return __builtin_ctzll(bits);
#endif
  }
  SLUICE_FUNCTION std::uint32_t size() const {
#if SLUICE_ON_DEVICE
    return __popcll(bits);
#else
    return __builtin_popcountll(bits);
#endif
  }
  SLUICE_FUNCTION void drop_first() { bits &= bits - 1; }

  std::uint64_t bits = 0;
};

class CoalescedGroup {
 public:
  static constexpr bool is_part_of_a_block = true;

#if defined(__CUDA_ARCH__)
  SLUICE_FUNCTION CoalescedGroup() : members_{__activemask()} {}

  SLUICE_FUNCTION LaneSet ballot(bool vote) const { return {__ballot_sync(mask(), vote)}; }
  SLUICE_FUNCTION void barrier() const { __syncwarp(mask()); }
  template <class Word>
  SLUICE_FUNCTION Word shuffle_from(int lane, Word word) const {
    return __shfl_sync(mask(), word, lane);
  }
#elif defined(__HIP_DEVICE_COMPILE__)
  SLUICE_FUNCTION CoalescedGroup() : members_{__ballot(1)} {}

  SLUICE_FUNCTION LaneSet ballot(bool vote) const { return {__ballot(vote)}; }
  SLUICE_FUNCTION void barrier() const {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
  }
  template <class Word>
  SLUICE_FUNCTION Word shuffle_from(int lane, Word word) const {
    return __shfl(word, lane);
  }
#else
  SLUICE_FUNCTION LaneSet ballot(bool vote) const { return {vote ? members_.bits : 0}; }
  SLUICE_FUNCTION void barrier() const {}
  template <class Word>
  SLUICE_FUNCTION Word shuffle_from(int /*lane*/, Word word) const {
    return word;
  }
#endif

  SLUICE_FUNCTION std::uint64_t share(std::uint64_t word) const {
    barrier();
    return shuffle_from(members_.first(), word);
  }

#if SLUICE_ON_DEVICE
  SLUICE_FUNCTION std::uint32_t size() const { return members_.size(); }
  SLUICE_FUNCTION std::uint32_t rank() const {
    return __popcll(members_.bits & ((std::uint64_t{1} << in_block() % width()) - 1));
  }
  /// Returns a hash of the warp. Groups that run at the same time mostly differ in its low bits.
  SLUICE_FUNCTION std::uint32_t number() const {
    return (blockIdx.x + blockIdx.y * gridDim.x) * 37 + in_block() / width();
  }
#else
  SLUICE_FUNCTION std::uint32_t size() const { return 1; }
  SLUICE_FUNCTION std::uint32_t rank() const { return 0; }
  SLUICE_FUNCTION std::uint32_t number() const {
    static std::uint32_t threads_seen = 0;
    thread_local const std::uint32_t own = fetch_add(&threads_seen, 1);
    return own;
  }
#endif

  /// Whether `address` is in thread-private memory, which the group's other threads cannot access.
  SLUICE_FUNCTION static bool is_private([[maybe_unused]] const void* address) {
#if defined(__CUDA_ARCH__)
    return __isLocal(address) != 0;
#elif defined(__HIP_DEVICE_COMPILE__)
    return __builtin_amdgcn_is_private((const __attribute__((address_space(0))) void*)address);
#else
    return true;
#endif
  }

 private:
#if SLUICE_ON_DEVICE
  SLUICE_FUNCTION static std::uint32_t in_block() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  SLUICE_FUNCTION static std::uint32_t width() {
#if defined(__CUDA_ARCH__)
    return 32;  // `warpSize` is not a constant in CUDA, and would cost a division
#else
    return warpSize;
#endif
  }
  SLUICE_FUNCTION unsigned mask() const { return static_cast<unsigned>(members_.bits); }
#endif

  LaneSet members_{1};
};

}  // namespace sluice::detail
