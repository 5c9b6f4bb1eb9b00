// Compiled, never run: ci/engine-compilers gives it to g++, nvcc and hipcc.

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#elif !defined(__CUDACC__)
#define __global__
#endif

#include "nvme/queue_engine.hpp"

using namespace sluice::detail::nvme;

struct SameAddress {
  SLUICE_ENGINE_FUNCTION std::uint64_t operator()(std::uintptr_t address) const { return address; }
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
