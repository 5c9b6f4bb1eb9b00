#include <cuda.h>
#include <cuda_runtime_api.h>
#include <fcntl.h>

#include <atomic>
#include <vector>

#include "backends.hpp"
#include "base/sizes.hpp"
#include "cuda/cufile_library.hpp"
#include "gpu_runtime.hpp"
#include "kernel_images.hpp"
#include "kernels/primitives.hpp"

namespace sluice::detail {
namespace {

struct CudaApi {
  static constexpr std::string_view name = "CUDA";

  using Status = cudaError_t;
  using Stream = cudaStream_t;
  using Event = cudaEvent_t;
  using PlanesCopy = cudaMemcpy3DParms;
  using Properties = cudaDeviceProp;
  using PointerAttributes = cudaPointerAttributes;

  static constexpr Status success = cudaSuccess;
  static constexpr Status not_ready = cudaErrorNotReady;
  static constexpr Status invalid_value = cudaErrorInvalidValue;
  static constexpr Status out_of_memory = cudaErrorMemoryAllocation;
  static constexpr Status system_call_failed = cudaErrorOperatingSystem;
  static constexpr Status waits_for_a_capture = cudaErrorStreamCaptureImplicit;
  static constexpr auto capture_relaxed = cudaStreamCaptureModeRelaxed;
  static constexpr auto not_capturing = cudaStreamCaptureStatusNone;
  static constexpr unsigned register_portable = cudaHostRegisterPortable;
  static constexpr unsigned register_read_only = cudaHostRegisterReadOnly;
  static constexpr unsigned register_io_memory = cudaHostRegisterIoMemory;
  static constexpr std::string_view doorbells_need = "root";
  static constexpr unsigned stream_non_blocking = cudaStreamNonBlocking;
  static constexpr unsigned event_without_timing = cudaEventDisableTiming;
  static constexpr auto concurrent_managed_access = cudaDevAttrConcurrentManagedAccess;
  static constexpr auto copy_any_direction = cudaMemcpyDefault;

  static constexpr auto error_text = cudaGetErrorString;
  static constexpr auto peek_last_error = cudaPeekAtLastError;
  static constexpr auto take_last_error = cudaGetLastError;
  static constexpr auto get_device_count = cudaGetDeviceCount;
  static constexpr auto get_device = cudaGetDevice;
  static constexpr auto set_device = cudaSetDevice;
  static constexpr auto get_properties = cudaGetDeviceProperties;
  static constexpr auto get_attribute = cudaDeviceGetAttribute;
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
  static constexpr auto host_device_pointer = cudaHostGetDevicePointer;
  static constexpr auto create_stream = cudaStreamCreateWithFlags;
  static constexpr auto destroy_stream = cudaStreamDestroy;
  static constexpr auto synchronize_stream = cudaStreamSynchronize;
  static constexpr auto synchronize_device = cudaDeviceSynchronize;
  static constexpr auto copy = cudaMemcpyAsync;
  static constexpr auto copy_rows = cudaMemcpy2DAsync;
  static constexpr auto copy_planes = cudaMemcpy3DAsync;
  static constexpr auto fill = cudaMemsetAsync;
  static constexpr auto create_event = cudaEventCreateWithFlags;
  static constexpr auto destroy_event = cudaEventDestroy;
  static constexpr auto record_event = cudaEventRecord;
  static constexpr auto await_event = cudaStreamWaitEvent;
  static constexpr auto query_stream = cudaStreamQuery;
  static constexpr auto query_event = cudaEventQuery;
  static constexpr auto exchange_capture_mode = cudaThreadExchangeStreamCaptureMode;
  static constexpr auto query_capture = cudaStreamIsCapturing;

  static Stream legacy_stream() { return cudaStreamLegacy; }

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
  // The runtime API cannot return to a device without creating a context there. Popping the
  // driver's context stack restores exactly what the thread had, which may be no context.
  void visit_device(int device) override {
    // Gives the runtime its own reference, so that the context outlives the visit.
    check(cudaInitDevice(device, 0, 0), "start the device");
    CUcontext context = nullptr;
    check_driver(retain_context_(&context, device), "select the device");
    check_driver(push_context_(context), "select the device");
  }

  void end_visit(int device, int /*home*/) override {
    CUcontext context = nullptr;
    pop_context_(&context);
    release_context_(device);
  }

  std::uint64_t context_identity() override {
    unsigned long long identity = 0;
    return has_context() && identify_context_(nullptr, &identity) == CUDA_SUCCESS ? identity : 0;
  }

#if CUDART_VERSION >= 12080
  // A batched call takes 0.5 us per copy, compared with 2 us for a separate call. On an idle stream
  // it takes 4 us per copy, so the batches start small and grow, which keeps the stream busy.
  void copy_many(std::span<const Copy> copies, StreamHandle stream) override {
    constexpr std::size_t most_in_one_call = 128;
    const bool is_default_stream = stream == nullptr || native(stream) == cudaStreamLegacy;
    for (std::size_t count = 1; !copies.empty(); count = std::min(4 * count, most_in_one_call)) {
      const auto some = copies.first(std::min(count, copies.size()));
      if (some.size() == 1 || is_default_stream || !copy_in_one_call(some, stream))
        GpuRuntime::copy_many(some, stream);
      copies = copies.subspan(some.size());
    }
  }

  /// Returns false if the driver is too old for batched copies.
  bool copy_in_one_call(std::span<const Copy> copies, StreamHandle stream) {
    if (!copies_in_batches_) return false;
    std::vector<void*> to;
    std::vector<void*> from;
    std::vector<std::size_t> sizes;
    for (const Copy& copy : copies) {
      to.push_back(copy.to);
      from.push_back(const_cast<void*>(copy.from));
      sizes.push_back(copy.size);
    }
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    attributes.flags = cudaMemcpyFlagPreferOverlapWithCompute;
    std::size_t from_the_first = 0;
#if CUDART_VERSION >= 13000
    const Status status = cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), sizes.size(),
                                               &attributes, &from_the_first, 1, native(stream));
#else
    std::size_t failed = 0;
    const Status status =
        cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), sizes.size(), &attributes,
                             &from_the_first, 1, &failed, native(stream));
#endif
    const bool is_lacking =
        status == cudaErrorCallRequiresNewerDriver || status == cudaErrorNotSupported;
    is_lacking ? clear_error(status) : check(status, "copy");
    if (is_lacking) copies_in_batches_ = false;
    return !is_lacking;
  }
#endif

  Extent allocation_around(const void* pointer) override {
    CUdeviceptr start = 0;
    std::size_t size = 0;
    if (!has_context()) return {};
    if (get_address_range_(&start, &size, address_of(pointer)) != CUDA_SUCCESS) return {};
    return {start, size};
  }

  std::uint64_t* create_counter() override {
    if (!has_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS)) return nullptr;
    return static_cast<std::uint64_t*>(allocate(MemoryKind::pinned, sizeof(std::uint64_t)));
  }

  void destroy_counter(std::uint64_t* counter) noexcept override {
    release(MemoryKind::pinned, counter);
  }

  void await_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override {
    check_driver(await_value_(native(stream), address_of(counter), value, CU_STREAM_WAIT_VALUE_GEQ),
                 "make a stream wait");
  }

  void set_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override {
    check_driver(
        write_value_(native(stream), address_of(counter), value, CU_STREAM_WRITE_VALUE_DEFAULT),
        "make a stream signal");
  }

  LoadedKernels load_kernels() override {
    int major = 0;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, current_device()),
          "describe the device");
    // Machine code runs on every GPU of the same major version. For later GPUs, the driver compiles
    // PTX.
    const KernelImage* image = kernel_image_for(fmt::format("sm_{}0", major));
    if (image == nullptr) image = kernel_image_for("compute_75");
    CUmodule module = nullptr;
    const CUresult result =
        image != nullptr ? load_module_(&module, image->bytes) : CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (result != CUDA_SUCCESS) {
      fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::out_of_memory : ErrorKind::unavailable,
           "this build has no kernels that a GPU of compute capability {} loads (driver error {})",
           major, static_cast<int>(result));
    }
    LoadedKernels loaded{};
    std::ranges::transform(kernel_names, loaded.begin(), [&](const char* name) {
      CUfunction function = nullptr;
      check_driver(get_function_(&function, module, name), "load a kernel");
      return function;
    });
    return loaded;
  }

  void launch(const LoadedKernels& loaded, Kernel kernel, unsigned teams,
              std::span<const std::byte> arguments, StreamHandle stream) override {
    void* parameter = const_cast<std::byte*>(arguments.data());
    check_driver(
        launch_(static_cast<CUfunction>(loaded.at(static_cast<std::size_t>(kernel))), teams, 1, 1,
                kernels::team_size, 1, 1, 0, native(stream), &parameter, nullptr),
        "launch a kernel");
  }

  void require_export() override {
    if (!has_attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)) {
      fail(ErrorKind::unavailable,
           "CUDA cannot export this GPU's memory as a dma-buf; that takes NVIDIA's open kernel "
           "modules, and a GPU with GPUDirect RDMA");
    }
  }

  DmaBuf export_memory(void* pages, std::size_t size) override {
    static const auto get_handle =
        driver_function<decltype(cuMemGetHandleForAddressRange)>("cuMemGetHandleForAddressRange");
    int fd = -1;
    const StdioReservation taken;
    const CUresult result = get_handle(&fd, reinterpret_cast<CUdeviceptr>(pages), size,
                                       CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    if (result != CUDA_SUCCESS) {
      fail(ErrorKind::unavailable,
           "CUDA cannot export these {} bytes as a dma-buf (driver error {}); memory from "
           "cudaMalloc can be, unlike managed memory and that of a stream's pool",
           size, static_cast<int>(result));
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return {Descriptor(fd)};
  }

  VendorIo& vendor_io() override {
#ifdef SLUICE_WITH_CUFILE
    require_context_known_to_cufile();
    return cufile_library();
#else
    fail(ErrorKind::unavailable, "Sluice was built without cufile.h, a part of the CUDA toolkit");
#endif
  }

 private:
  static void check_driver(CUresult result, std::string_view action) {
    if (result != CUDA_SUCCESS)
      fail(ErrorKind::runtime, "CUDA cannot {} (driver error {})", action,
           static_cast<int>(result));
  }

  /// Whether this thread has a current context. A new thread has none, and compute-sanitizer
  /// reports every call that fails for that reason.
  bool has_context() {
    CUcontext context = nullptr;
    return get_context_(&context) == CUDA_SUCCESS && context != nullptr;
  }

  bool has_attribute(CUdevice_attribute attribute) {
    int value = 0;
    return get_attribute_(&value, attribute, current_device()) == CUDA_SUCCESS && value != 0;
  }

  /// cuFile caches streams and buffers per device, and does not notice that a reset has destroyed
  /// them.
  void require_context_known_to_cufile() {
    const std::uint64_t now = context_identity();
    if (now == 0) return;
    auto& known = contexts_of_cufile_.at(static_cast<std::size_t>(current_device()));
    if (std::uint64_t first = 0; !known.compare_exchange_strong(first, now) && first != now)
      fail(ErrorKind::unavailable, "cuFile does not outlive a reset of its device");
  }

  /// Looks up a driver function through the runtime, so that the program starts without a driver.
  template <class Function>
  static Function* driver_function(const char* name) {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    const Status status =
        cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
    const Status status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
    check(status, "look into its driver", ErrorKind::unavailable);
    if (function == nullptr) fail(ErrorKind::unavailable, "the CUDA driver has no {}", name);
    return reinterpret_cast<Function*>(function);
  }

// NOLINTBEGIN(bugprone-macro-parentheses): `member` is being declared
#define SLUICE_DRIVER(member, name) \
  decltype(&(name)) member = driver_function<decltype(name)>(#name)
  // NOLINTEND(bugprone-macro-parentheses)
  SLUICE_DRIVER(retain_context_, cuDevicePrimaryCtxRetain);
  SLUICE_DRIVER(release_context_, cuDevicePrimaryCtxRelease);
  SLUICE_DRIVER(push_context_, cuCtxPushCurrent);
  SLUICE_DRIVER(pop_context_, cuCtxPopCurrent);
  SLUICE_DRIVER(get_context_, cuCtxGetCurrent);
  SLUICE_DRIVER(identify_context_, cuCtxGetId);
  SLUICE_DRIVER(get_attribute_, cuDeviceGetAttribute);
  SLUICE_DRIVER(get_address_range_, cuMemGetAddressRange);
  SLUICE_DRIVER(await_value_, cuStreamWaitValue64);
  SLUICE_DRIVER(write_value_, cuStreamWriteValue64);
  SLUICE_DRIVER(load_module_, cuModuleLoadData);
  SLUICE_DRIVER(get_function_, cuModuleGetFunction);
  SLUICE_DRIVER(launch_, cuLaunchKernel);
#undef SLUICE_DRIVER
  std::atomic<bool> copies_in_batches_ = true;
  /// For each device, the identity of the context in which cuFile was first used.
  std::vector<std::atomic<std::uint64_t>> contexts_of_cufile_ =
      std::vector<std::atomic<std::uint64_t>>(static_cast<std::size_t>(device_count()));
};

}  // namespace

std::unique_ptr<Runtime> start_cuda_runtime() {
  // CUDA's own error message is the same for an old driver as for none, and names no version.
  int served = 0;
  if (cudaDriverGetVersion(&served) == cudaSuccess && served / 1000 < CUDART_VERSION / 1000) {
    if (served == 0) fail(ErrorKind::unavailable, "CUDA finds no driver (libcuda.so.1)");
    fail(ErrorKind::unavailable, "the driver serves CUDA up to {}, but Sluice was built with {}",
         CudaApi::version_text(served), CudaApi::version_text(CUDART_VERSION));
  }
  return std::make_unique<CudaRuntime>();
}

}  // namespace sluice::detail
