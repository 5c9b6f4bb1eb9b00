// Compiled, never run: ci/engine-compilers gives it to g++, nvcc and hipcc.

#if !defined(__HIP__) && !defined(__CUDACC__)
#define __global__
#endif

#include <sluice/cache/cache_access.hpp>
#include <sluice/kernel/team_io.hpp>

using namespace sluice::detail::nvme;

struct SameAddress {
  SLUICE_FUNCTION std::uint64_t operator()(std::uintptr_t address) const { return address; }
};

__global__ void read_once(QueueMemory memory, std::uintptr_t data, std::uint64_t size,
                          std::uint64_t* list, std::uint32_t* status) {
  QueuePair ring(memory);
  const std::uint32_t bytes = next_transfer(size, 1U << 22);
  if (ring.is_full() || list_pages_for(bytes) > 3) return;
  Submission& entry = ring.prepare(static_cast<std::uint8_t>(IoOpcode::read), 1);
  set_blocks(entry, 0, bytes / 512);
  set_prps(entry, data, bytes, SameAddress{}, list, SameAddress{});
  ring.ring();
  Completion completion;
  if (ring.reap(completion) == QueuePair::Reaped::completion) *status = completion.status();
}

struct Block {
#if SLUICE_ON_DEVICE
  SLUICE_FUNCTION std::uint32_t rank() const { return threadIdx.x; }
  SLUICE_FUNCTION std::uint32_t size() const { return blockDim.x; }
  SLUICE_FUNCTION void barrier() const { __syncthreads(); }
#else
  SLUICE_FUNCTION std::uint32_t rank() const { return 0; }
  SLUICE_FUNCTION std::uint32_t size() const { return 1; }
  SLUICE_FUNCTION void barrier() const {}
#endif
  SLUICE_FUNCTION std::uint64_t share(std::uint64_t word) const {
    if (rank() == 0) *shared = word;
    barrier();
    word = *shared;
    barrier();
    return word;
  }

  std::uint64_t* shared;
};

__global__ void move_as_team(sluice::detail::RingSet rings, Block block,
                             sluice::detail::TeamRange range, bool reads,
                             sluice::KernelStatus* status) {
  sluice::detail::TeamIo<Block> io(block, rings, 0);
  sluice::KernelTicket ticket = io.submit(io.share_of(range), reads, true);
  *status = io.wait(ticket);
}

__global__ void use_cache(sluice::detail::CacheLayout layout, std::uint64_t index, float* row) {
  const sluice::detail::CoalescedGroup group;
  const sluice::detail::CacheAccess access(group, layout);
  access.prefetch(layout.line_of(index));
  if (access.read(reinterpret_cast<std::byte*>(row), index, 128) == sluice::KernelStatus::ok)
    *row = access.value_at<float>(index);
}
