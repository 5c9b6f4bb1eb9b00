#include <cuda_runtime_api.h>

#include "backends.hpp"
#include "cuda/cufile_library.hpp"
#include "gpu_runtime.hpp"

namespace sluice::detail {
namespace {

struct CudaApi {
  static constexpr std::string_view name = "CUDA";

  using Status = cudaError_t;
  using Stream = cudaStream_t;
  using Event = cudaEvent_t;
  using Properties = cudaDeviceProp;
  using PointerAttributes = cudaPointerAttributes;

  static constexpr Status success = cudaSuccess;
  static constexpr Status not_ready = cudaErrorNotReady;
  static constexpr Status invalid_value = cudaErrorInvalidValue;
  static constexpr Status out_of_memory = cudaErrorMemoryAllocation;
  static constexpr unsigned register_portable = cudaHostRegisterPortable;
  static constexpr unsigned register_read_only = cudaHostRegisterReadOnly;
  static constexpr unsigned stream_non_blocking = cudaStreamNonBlocking;
  static constexpr unsigned event_without_timing = cudaEventDisableTiming;
  static constexpr auto copy_any_direction = cudaMemcpyDefault;

  static constexpr auto error_text = cudaGetErrorString;
  static constexpr auto peek_last_error = cudaPeekAtLastError;
  static constexpr auto take_last_error = cudaGetLastError;
  static constexpr auto get_device_count = cudaGetDeviceCount;
  static constexpr auto get_device = cudaGetDevice;
  static constexpr auto set_device = cudaSetDevice;
  static constexpr auto get_properties = cudaGetDeviceProperties;
  static constexpr auto pci_bus_id = cudaDeviceGetPCIBusId;
  static constexpr auto driver_version = cudaDriverGetVersion;
  static constexpr auto runtime_version = cudaRuntimeGetVersion;
  static constexpr auto memory_info = cudaMemGetInfo;
  static constexpr auto pointer_attributes = cudaPointerGetAttributes;
  static constexpr auto allocate_device = cudaMalloc;
  static constexpr auto free_device = cudaFree;
  static constexpr auto free_pinned = cudaFreeHost;
  static constexpr auto host_register = cudaHostRegister;
  static constexpr auto host_unregister = cudaHostUnregister;
  static constexpr auto create_stream = cudaStreamCreateWithFlags;
  static constexpr auto destroy_stream = cudaStreamDestroy;
  static constexpr auto synchronize_stream = cudaStreamSynchronize;
  static constexpr auto synchronize_device = cudaDeviceSynchronize;
  static constexpr auto copy = cudaMemcpyAsync;
  static constexpr auto fill = cudaMemsetAsync;
  static constexpr auto create_event = cudaEventCreateWithFlags;
  static constexpr auto destroy_event = cudaEventDestroy;
  static constexpr auto record_event = cudaEventRecord;
  static constexpr auto query_event = cudaEventQuery;

  static Status allocate_pinned(void** memory, std::size_t size) {
    return cudaHostAlloc(memory, size, cudaHostAllocPortable);
  }

  static Status allocate_managed(void** memory, std::size_t size) {
    return cudaMallocManaged(memory, size, cudaMemAttachGlobal);
  }

  static Status prefetch(const void* memory, std::size_t size, std::optional<int> device,
                         Stream stream) {
#if CUDART_VERSION >= 13000
    const cudaMemLocation where{device ? cudaMemLocationTypeDevice : cudaMemLocationTypeHost,
                                device.value_or(0)};
    return cudaMemPrefetchAsync(memory, size, where, 0, stream);
#else
    return cudaMemPrefetchAsync(memory, size, device.value_or(cudaCpuDeviceId), stream);
#endif
  }

  static MemoryKind kind(const PointerAttributes& attributes) {
    switch (attributes.type) {
      case cudaMemoryTypeDevice: return MemoryKind::device;
      case cudaMemoryTypeHost: return MemoryKind::pinned;
      case cudaMemoryTypeManaged: return MemoryKind::managed;
      default: return MemoryKind::pageable;
    }
  }

  static std::string version_text(int version) {
    return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
  }
};

class CudaRuntime : public GpuRuntime<CudaApi> {
 public:
  VendorIo& vendor_io() override {
#ifdef SLUICE_WITH_CUFILE
    return cufile_library();
#else
    fail(ErrorKind::unavailable, "Sluice was built without cufile.h, a part of the CUDA toolkit");
#endif
  }
};

}  // namespace

std::unique_ptr<Runtime> start_cuda_runtime() { return std::make_unique<CudaRuntime>(); }

}  // namespace sluice::detail
