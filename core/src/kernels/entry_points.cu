// The kernels' entry points for CUDA and HIP. `kernel_names` in memory/runtime.hpp lists them.

#ifdef __HIP__
#define SLUICE_PORTABLE __attribute__((device, always_inline)) inline
#define SLUICE_KERNEL \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(team_size, team_size))) void
#define SLUICE_HIGH_OCCUPANCY_KERNEL SLUICE_KERNEL
#define SLUICE_ARGUMENTS const
#define SLUICE_SHARED __attribute__((shared))
#else
#define SLUICE_PORTABLE __device__ __forceinline__
#define SLUICE_KERNEL extern "C" __global__ __launch_bounds__(team_size) void
// Limits a kernel's registers so that only its shared memory limits occupancy.
#if __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define SLUICE_HIGH_OCCUPANCY_KERNEL extern "C" __global__ __launch_bounds__(team_size, 5) void
#else
#define SLUICE_HIGH_OCCUPANCY_KERNEL SLUICE_KERNEL
#endif
// Without this, each thread would copy all arguments to its own memory.
#define SLUICE_ARGUMENTS const __grid_constant__
#define SLUICE_SHARED __shared__
#endif
#define SLUICE_UNROLLED _Pragma("unroll")

#include "kernels/block_checksums.hpp"
#include "kernels/deflate_decoder.hpp"
#include "kernels/deflate_encoder.hpp"
#include "kernels/deflate_gather.hpp"
#include "kernels/strided_copy.hpp"

namespace sluice::detail::kernels {

#ifdef __HIP__
struct VendorTeam {
  SLUICE_PORTABLE u32 thread() const { return __builtin_amdgcn_workitem_id_x(); }
  SLUICE_PORTABLE void barrier() const {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  }
  SLUICE_PORTABLE void atomic_min(u64* word, u64 value) const {
    __atomic_fetch_min(word, value, __ATOMIC_RELAXED);
  }
  SLUICE_PORTABLE void atomic_max(u32* word, u32 value) const {
    __atomic_fetch_max(word, value, __ATOMIC_RELAXED);
  }
  SLUICE_PORTABLE u32 atomic_add(u32* word, u32 value) const {
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
  }
  SLUICE_PORTABLE void atomic_or(u32* word, u32 value) const {
    __atomic_fetch_or(word, value, __ATOMIC_RELAXED);
  }
  u32 number;
};
SLUICE_PORTABLE VendorTeam vendor_team() { return {__builtin_amdgcn_workgroup_id_x()}; }
#else
struct VendorTeam {
  SLUICE_PORTABLE u32 thread() const { return threadIdx.x; }
  SLUICE_PORTABLE void barrier() const { __syncthreads(); }
  SLUICE_PORTABLE void atomic_max(u32* word, u32 value) const { atomicMax(word, value); }
  SLUICE_PORTABLE void atomic_min(u64* word, u64 value) const {
    atomicMin(reinterpret_cast<unsigned long long*>(word), value);
  }
  SLUICE_PORTABLE u32 atomic_add(u32* word, u32 value) const { return atomicAdd(word, value); }
  SLUICE_PORTABLE void atomic_or(u32* word, u32 value) const { atomicOr(word, value); }
  u32 number;
};
SLUICE_PORTABLE VendorTeam vendor_team() { return {blockIdx.x}; }
#endif

struct GpuTeam : VendorTeam {
  template <class Work>
  SLUICE_PORTABLE void each(const Work& work) const {
    work(thread());
    barrier();
  }
  template <class Work>
  SLUICE_PORTABLE void for_each(u32 count, const Work& work) const {
    for (u32 index = thread(); index < count; index += team_size) work(index);
    barrier();
  }
  /// Calls `put(index, get(index))` for each index below `count`. A thread calls `get` several
  /// times before `put`, so that its loads overlap.
  template <class Get, class Put>
  SLUICE_PORTABLE void move_each(u32 count, const Get& get, const Put& put) const {
    constexpr u32 together = sizeof(get(0)) == 1 ? 16 : 4;
    u32 first = thread();
    for (; first + (together - 1) * team_size < count; first += together * team_size) {
      Array<decltype(get(0)), together> values;
      SLUICE_UNROLLED
      for (u32 step = 0; step < together; ++step) values[step] = get(first + step * team_size);
      SLUICE_UNROLLED
      for (u32 step = 0; step < together; ++step) put(first + step * team_size, values[step]);
    }
    for (; first < count; first += team_size) put(first, get(first));
    barrier();
  }
};
SLUICE_PORTABLE GpuTeam own_team() { return {vendor_team()}; }

SLUICE_KERNEL sluice_strided_copy(SLUICE_ARGUMENTS CopyArguments arguments) {
  strided_copy(own_team(), arguments);
}

SLUICE_KERNEL sluice_block_checksums(SLUICE_ARGUMENTS ChecksumArguments arguments) {
  SLUICE_SHARED ChecksumSharedMemory shared;
  block_checksums(own_team(), arguments, shared);
}

SLUICE_HIGH_OCCUPANCY_KERNEL sluice_deflate_blocks(SLUICE_ARGUMENTS DeflateArguments arguments) {
  SLUICE_SHARED deflate::EncoderMemory shared;
  deflate_blocks(own_team(), arguments, shared);
}

SLUICE_KERNEL sluice_gather_blocks(SLUICE_ARGUMENTS DeflateArguments arguments) {
  gather_blocks(own_team(), arguments);
}

SLUICE_HIGH_OCCUPANCY_KERNEL sluice_inflate_blocks(SLUICE_ARGUMENTS DeflateArguments arguments) {
  SLUICE_SHARED deflate::DecoderMemory shared;
  inflate_blocks(own_team(), arguments, shared);
}

}  // namespace sluice::detail::kernels
