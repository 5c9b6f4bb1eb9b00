// The kernels as a GPU's compiler sees them. `kernel_names` in memory/runtime.hpp lists them.

#ifdef __HIP__
#define SLUICE_PORTABLE __attribute__((device, always_inline)) inline
#define SLUICE_KERNEL \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(team_size, team_size))) void
#define SLUICE_ARGUMENTS const
#define SLUICE_SHARED __attribute__((shared))
#else
#define SLUICE_PORTABLE __device__ __forceinline__
#define SLUICE_KERNEL extern "C" __global__ __launch_bounds__(team_size) void
// Without this, each thread would copy all arguments to its own memory.
#define SLUICE_ARGUMENTS const __grid_constant__
#define SLUICE_SHARED __shared__
#endif
#define SLUICE_UNROLLED _Pragma("unroll")

#include "kernels/block_checksums.hpp"
#include "kernels/strided_copy.hpp"

namespace sluice::detail::kernels {

#ifdef __HIP__
struct GpuTeam {
  template <class Work>
  SLUICE_PORTABLE void each(const Work& work) const {
    work(__builtin_amdgcn_workitem_id_x());
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  }
  SLUICE_PORTABLE void atomic_min(u64* word, u64 value) const {
    __atomic_fetch_min(word, value, __ATOMIC_RELAXED);
  }

  u32 number;
};

SLUICE_PORTABLE GpuTeam own_team() { return {__builtin_amdgcn_workgroup_id_x()}; }
#else
struct GpuTeam {
  template <class Work>
  SLUICE_PORTABLE void each(const Work& work) const {
    work(threadIdx.x);
    __syncthreads();
  }
  SLUICE_PORTABLE void atomic_min(u64* word, u64 value) const {
    atomicMin(reinterpret_cast<unsigned long long*>(word), value);
  }

  u32 number;
};

SLUICE_PORTABLE GpuTeam own_team() { return {blockIdx.x}; }
#endif

SLUICE_KERNEL sluice_strided_copy(SLUICE_ARGUMENTS CopyArguments arguments) {
  strided_copy(own_team(), arguments);
}

SLUICE_KERNEL sluice_block_checksums(SLUICE_ARGUMENTS ChecksumArguments arguments) {
  SLUICE_SHARED ChecksumSharedMemory shared;
  block_checksums(own_team(), arguments, shared);
}

}  // namespace sluice::detail::kernels
