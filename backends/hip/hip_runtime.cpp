#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include "backends.hpp"
#include "gpu_runtime.hpp"
#include "hip/hipfile_library.hpp"
#include "kernel_images.hpp"
#include "kernels/primitives.hpp"

namespace sluice::detail {
namespace {

struct HipApi {
  static constexpr std::string_view name = "HIP";

  using Status = hipError_t;
  using Stream = hipStream_t;
  using Event = hipEvent_t;
  using PlanesCopy = hipMemcpy3DParms;
  using Properties = hipDeviceProp_t;
  using PointerAttributes = hipPointerAttribute_t;

  static constexpr Status success = hipSuccess;
  static constexpr Status not_ready = hipErrorNotReady;
  static constexpr Status invalid_value = hipErrorInvalidValue;
  static constexpr Status out_of_memory = hipErrorOutOfMemory;
  static constexpr Status system_call_failed = hipErrorOperatingSystem;
  static constexpr Status waits_for_a_capture = hipErrorStreamCaptureImplicit;
  static constexpr auto capture_relaxed = hipStreamCaptureModeRelaxed;
  static constexpr auto not_capturing = hipStreamCaptureStatusNone;
  static constexpr unsigned register_portable = hipHostRegisterPortable;
#ifdef __HIP_PLATFORM_NVIDIA__
  static constexpr bool is_on_amd = false;
  static constexpr unsigned register_read_only = cudaHostRegisterReadOnly;
  static constexpr std::string_view doorbells_need = "root";
#else
  static constexpr bool is_on_amd = true;
  // ROCm lacks the read-only flag. If it rejects a read-only mapping, `mapped` is unavailable.
  static constexpr unsigned register_read_only = 0;
  static constexpr std::string_view doorbells_need = "the driver from amdgpu-dkms";
#endif
  static constexpr unsigned register_io_memory = hipHostRegisterIoMemory;
  static constexpr unsigned stream_non_blocking = hipStreamNonBlocking;
  static constexpr unsigned event_without_timing = hipEventDisableTiming;
  static constexpr auto concurrent_managed_access = hipDeviceAttributeConcurrentManagedAccess;
  static constexpr auto copy_any_direction = hipMemcpyDefault;

  static constexpr auto error_text = hipGetErrorString;
  static constexpr auto peek_last_error = hipPeekAtLastError;
  static constexpr auto take_last_error = hipGetLastError;
  static constexpr auto get_device_count = hipGetDeviceCount;
  static constexpr auto get_device = hipGetDevice;
  static constexpr auto set_device = hipSetDevice;
  static constexpr auto get_properties = hipGetDeviceProperties;
  static constexpr auto get_attribute = hipDeviceGetAttribute;
  static constexpr auto pci_bus_id = hipDeviceGetPCIBusId;
  static constexpr auto driver_version = hipDriverGetVersion;
  static constexpr auto runtime_version = hipRuntimeGetVersion;
  static constexpr auto memory_info = hipMemGetInfo;
  static constexpr auto pointer_attributes = hipPointerGetAttributes;
  static constexpr auto free_device = hipFree;
  static constexpr auto free_pinned = hipHostFree;
  static constexpr auto host_unregister = hipHostUnregister;
  static constexpr auto host_device_pointer = hipHostGetDevicePointer;
  static constexpr auto create_stream = hipStreamCreateWithFlags;
  static constexpr auto destroy_stream = hipStreamDestroy;
  static constexpr auto synchronize_stream = hipStreamSynchronize;
  static constexpr auto synchronize_device = hipDeviceSynchronize;
  static constexpr auto copy = hipMemcpyAsync;
  static constexpr auto copy_rows = hipMemcpy2DAsync;
  static constexpr auto copy_planes = hipMemcpy3DAsync;
  static constexpr auto fill = hipMemsetAsync;
  static constexpr auto create_event = hipEventCreateWithFlags;
  static constexpr auto destroy_event = hipEventDestroy;
  static constexpr auto record_event = hipEventRecord;
  static constexpr auto await_event = hipStreamWaitEvent;
  static constexpr auto query_stream = hipStreamQuery;
  static constexpr auto query_event = hipEventQuery;
#ifdef __HIP_PLATFORM_NVIDIA__
  // HIP's headers for NVIDIA lack these two functions.
  static Status exchange_capture_mode(hipStreamCaptureMode* mode) {
    return hipCUDAErrorTohipError(cudaThreadExchangeStreamCaptureMode(mode));
  }
  static Status query_capture(Stream stream, hipStreamCaptureStatus* status) {
    return hipCUDAErrorTohipError(cudaStreamIsCapturing(stream, status));
  }
#else
  static constexpr auto exchange_capture_mode = hipThreadExchangeStreamCaptureMode;
  static constexpr auto query_capture = hipStreamIsCapturing;
#endif

  /// Older headers have no name for the legacy default stream.
  static Stream legacy_stream() {
    return reinterpret_cast<Stream>(1);  // NOLINT(performance-no-int-to-ptr)
  }

  static Status allocate_device(void** memory, std::size_t size) { return hipMalloc(memory, size); }

  static Status allocate_pinned(void** memory, std::size_t size) {
    // Rings are stored here and must be coherent. Without the flag, HIP_HOST_COHERENT would decide.
    return hipHostMalloc(memory, size, hipHostMallocPortable | hipHostMallocCoherent);
  }

  static Status allocate_managed(void** memory, std::size_t size) {
    return hipMallocManaged(memory, size, hipMemAttachGlobal);
  }

  static Status host_register(void* memory, std::size_t size, unsigned flags) {
    const Status status = hipHostRegister(memory, size, flags);
    if (!is_on_amd || status != invalid_value || (flags & register_io_memory) == 0) return status;
    // ROCm 7.0 and 7.1 reject the I/O memory flag, which earlier releases ignore.
    (void)take_last_error();
    return hipHostRegister(memory, size, flags & ~register_io_memory);
  }

  static Status prefetch(const void* memory, std::size_t size, std::optional<int> device,
                         Stream stream) {
    return hipMemPrefetchAsync(memory, size, device.value_or(hipCpuDeviceId), stream);
  }

  static MemoryKind kind(const PointerAttributes& attributes) {
    if (attributes.isManaged != 0) return MemoryKind::managed;
#if HIP_VERSION >= 50700000
    const hipMemoryType type = attributes.type;
    if (type == hipMemoryTypeManaged) return MemoryKind::managed;
#else
    const hipMemoryType type = attributes.memoryType;
#endif
    if (type == hipMemoryTypeDevice) return MemoryKind::device;
    return type == hipMemoryTypeHost ? MemoryKind::pinned : MemoryKind::pageable;
  }

  static std::string version_text(int version) {
#ifdef __HIP_PLATFORM_NVIDIA__
    return fmt::format("over CUDA {}.{}", version / 1000, version % 1000 / 10);
#else
    return fmt::format("{}.{}", version / 10'000'000, version / 100'000 % 100);
#endif
  }
};

class HipRuntime : public GpuRuntime<HipApi> {
 public:
  /// On AMD, a View's memory is coarse-grained: it is coherent with other writers only between
  /// kernels.
  bool is_coherent_in_kernels() override { return !HipApi::is_on_amd; }

#ifdef __HIP_PLATFORM_NVIDIA__
  // HIP for NVIDIA lacks the calls for stream counters, so these functions call CUDA's driver.
  std::uint64_t* create_counter() override {
    return static_cast<std::uint64_t*>(allocate(MemoryKind::pinned, sizeof(std::uint64_t)));
  }

  void destroy_counter(std::uint64_t* counter) noexcept override {
    release(MemoryKind::pinned, counter);
  }

  void await_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override {
    call_driver("cuStreamWaitValue64", counter, value, stream);
  }

  void set_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override {
    call_driver("cuStreamWriteValue64", counter, value, stream);
  }

  static void call_driver(const char* name, std::uint64_t* counter, std::uint64_t value,
                          StreamHandle stream) {
    void* function = nullptr;
    check(hipCUDAErrorTohipError(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault)),
          "look into its driver");
    check(hipCUResultTohipError(reinterpret_cast<decltype(&cuStreamWaitValue64)>(function)(
              native(stream), reinterpret_cast<CUdeviceptr>(counter), value, 0)),
          "order a stream by a counter");
  }
#else
  LoadedKernels load_kernels() override {
    hipDeviceProp_t properties{};
    check(hipGetDeviceProperties(&properties, current_device()), "describe the device");
    // Strip the target features after the colon, since the kernels work with any features.
    const std::string_view target = properties.gcnArchName;
    const std::string_view architecture = target.substr(0, target.find(':'));
    const KernelImage* image = kernel_image_for(architecture);
    if (image == nullptr) {
      fail(ErrorKind::unavailable,
           "this build has no kernels for {}, which SLUICE_HIP_ARCHITECTURES could add",
           architecture);
    }
    hipModule_t module = nullptr;
    check(hipModuleLoadData(&module, image->bytes), "load Sluice's kernels",
          ErrorKind::unavailable);
    LoadedKernels loaded{};
    std::ranges::transform(kernel_names, loaded.begin(), [&](const char* name) {
      hipFunction_t function = nullptr;
      check(hipModuleGetFunction(&function, module, name), "load a kernel");
      return function;
    });
    return loaded;
  }

  void launch(const LoadedKernels& loaded, Kernel kernel, unsigned teams,
              std::span<const std::byte> arguments, StreamHandle stream) override {
    std::size_t size = arguments.size();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): HIP's markers are numbers
    std::array<void*, 5> buffer{HIP_LAUNCH_PARAM_BUFFER_POINTER,
                                const_cast<std::byte*>(arguments.data()),
                                HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    check(hipModuleLaunchKernel(
              static_cast<hipFunction_t>(loaded.at(static_cast<std::size_t>(kernel))), teams, 1, 1,
              kernels::team_size, 1, 1, 0, native(stream), nullptr, buffer.data()),
          "launch a kernel");
  }

  Extent allocation_around(const void* pointer) override {
    hipDeviceptr_t start = nullptr;
    std::size_t size = 0;
    const Status status = hipMemGetAddressRange(&start, &size, const_cast<void*>(pointer));
    clear_error(status);
    return status == hipSuccess ? Extent{address_of(start), size} : Extent{};
  }

  std::uint64_t* create_counter() override {
    int can_wait = 0;
    clear_error(hipDeviceGetAttribute(&can_wait, hipDeviceAttributeCanUseStreamWaitValue,
                                      current_device()));
    if (can_wait == 0) return nullptr;
    // A stream can wait only on signal memory, which the host can also access.
    void* counter = nullptr;
    check(hipExtMallocWithFlags(&counter, sizeof(std::uint64_t), hipMallocSignalMemory),
          "allocate a signal");
    return static_cast<std::uint64_t*>(counter);
  }

  void destroy_counter(std::uint64_t* counter) noexcept override { clear_error(hipFree(counter)); }

  void await_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override {
    check(hipStreamWaitValue64(native(stream), counter, value, hipStreamWaitValueGte,
                               ~std::uint64_t{0}),
          "make a stream wait");
  }

  void set_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override {
    check(hipStreamWriteValue64(native(stream), counter, value, 0), "make a stream signal");
  }
#endif

  /// ROCr exports a whole allocation, and Linux 6.12's amdgpu pins a dma-buf into system memory.
  bool export_may_migrate() override { return HipApi::is_on_amd; }
  VendorIo& vendor_io() override { return hipfile_library(); }

  void require_export() override { (void)exporter(); }

  DmaBuf export_memory(void* pages, std::size_t size) override {
    int fd = -1;
    std::uint64_t offset = 0;
    const StdioReservation taken;
    if (const int status = exporter()(pages, size, &fd, &offset)) {
      fail(ErrorKind::unavailable,
           "ROCm cannot export these {} bytes as a dma-buf (HSA status {:#x})", size, status);
    }
    return {Descriptor(fd), offset};
  }

 private:
  using Export = int(const void* memory, std::size_t size, int* fd, std::uint64_t* offset);

  /// Returns the export function of the HSA runtime beneath HIP. HSA has had this function for
  /// longer than HIP has, and also returns the offset.
  static Export* exporter() {
    static void* const function = dlsym(RTLD_DEFAULT, "hsa_amd_portable_export_dmabuf");
    if (function != nullptr) return reinterpret_cast<Export*>(function);
    fail(ErrorKind::unavailable, "this ROCm is too old to export memory as a dma-buf");
  }
};

}  // namespace

std::unique_ptr<Runtime> start_hip_runtime() { return std::make_unique<HipRuntime>(); }

}  // namespace sluice::detail
