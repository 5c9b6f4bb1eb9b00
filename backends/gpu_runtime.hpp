#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <type_traits>
#include <vector>

#include "base/fail.hpp"
#include "memory/runtime.hpp"

namespace sluice::detail {

/// The implementation that CUDA and HIP share. `Api` is a table of one vendor's types and
/// functions.
template <class Api>
class GpuRuntime : public Runtime {
 public:
  GpuRuntime() {
    int count = 0;
    check(Api::get_device_count(&count), "find a device", ErrorKind::unavailable);
    if (count == 0) fail(ErrorKind::unavailable, "{} finds no device", Api::name);
    for (int device = 0; device < count; ++device) {
      numa_nodes_.push_back(numa_node_of(pci_address(device)));
    }
  }

  int device_count() override { return static_cast<int>(numa_nodes_.size()); }

  int current_device() override {
    int device = 0;
    check(Api::get_device(&device), "tell the current device");
    return device;
  }

  void set_device(int device) override { check(Api::set_device(device), "select the device"); }

  int relax_capture_mode() override {
    auto mode = Api::capture_relaxed;
    clear_error(Api::exchange_capture_mode(&mode));
    return static_cast<int>(mode);
  }

  void restore_capture_mode(int earlier) noexcept override {
    auto mode = static_cast<std::remove_const_t<decltype(Api::capture_relaxed)>>(earlier);
    clear_error(Api::exchange_capture_mode(&mode));
  }

  bool is_capturing(StreamHandle stream) override {
    auto state = Api::not_capturing;
    const Status status = Api::query_capture(native(stream), &state);
    // The default stream returns this status while a stream that it waits for is being captured.
    if (status == Api::waits_for_a_capture) {
      clear_error(status);
      return true;
    }
    check(status, "look at a stream");
    return state != Api::not_capturing;
  }

  DeviceInfo describe(int device) override {
    typename Api::Properties properties{};
    int driver = 0;
    int runtime = 0;
    check(Api::get_properties(&properties, device), "describe the device");
    check(Api::driver_version(&driver), "tell its driver's version");
    check(Api::runtime_version(&runtime), "tell its version");
    return {properties.name, pci_address(device), Api::version_text(driver),
            Api::version_text(runtime), properties.totalGlobalMem};
  }

  int numa_node(int device) override { return numa_nodes_.at(static_cast<std::size_t>(device)); }

  bool has_concurrent_managed_access(int device) override {
    int value = 0;
    check(Api::get_attribute(&value, Api::concurrent_managed_access, device),
          "describe the device");
    return value != 0;
  }

  void* allocate(MemoryKind kind, std::size_t size) override {
    void* memory = nullptr;
    check(kind == MemoryKind::pinned    ? Api::allocate_pinned(&memory, size)
          : kind == MemoryKind::managed ? Api::allocate_managed(&memory, size)
                                        : Api::allocate_device(&memory, size),
          fmt::format("allocate {} bytes", size));
    return memory;
  }

  void release(MemoryKind kind, void* memory) noexcept override {
    clear_error(kind == MemoryKind::pinned ? Api::free_pinned(memory) : Api::free_device(memory));
  }

  std::size_t free_device_bytes() override {
    std::size_t free_bytes = 0;
    std::size_t total = 0;
    check(Api::memory_info(&free_bytes, &total), "tell the free memory");
    return free_bytes;
  }

  Location locate(const void* pointer) override {
    typename Api::PointerAttributes attributes{};
    const Status status = Api::pointer_attributes(&attributes, pointer);
    // Older runtimes return this status for memory that they do not know.
    if (status == Api::invalid_value) {
      clear_error(status);
      return {};
    }
    check(status, "look up a pointer");
    // Managed memory that no device has touched may have no device yet.
    return {Api::kind(attributes), attributes.device >= 0 ? attributes.device : current_device()};
  }

  void pin(void* memory, std::size_t size, Access access) override {
    if (access == Access::read_only) {
      check(Api::host_register(memory, size, Api::register_portable | Api::register_read_only),
            "register a read-only mapping of this file", ErrorKind::unavailable);
    } else if (access == Access::registers) {
      check(Api::host_register(memory, size, Api::register_portable | Api::register_io_memory),
            fmt::format("map a drive's doorbells for the GPU, which takes {}", Api::doorbells_need),
            ErrorKind::unavailable);
    } else {
      check(Api::host_register(memory, size, Api::register_portable), "pin host memory");
    }
  }

  void* device_address(void* pinned) override {
    void* address = nullptr;
    check(Api::host_device_pointer(&address, pinned, 0), "find pinned memory for a kernel");
    return address;
  }

  void unpin(void* memory) noexcept override { clear_error(Api::host_unregister(memory)); }

  StreamHandle create_stream() override {
    NativeStream stream{};
    check(Api::create_stream(&stream, Api::stream_non_blocking), "create a stream");
    return stream;
  }

  void destroy_stream(StreamHandle stream) noexcept override {
    clear_error(Api::destroy_stream(native(stream)));
  }

  void copy(void* to, const void* from, std::size_t size, StreamHandle stream) override {
    check(Api::copy(to, from, size, Api::copy_any_direction, native(stream)), "copy");
  }

  void copy_pitched(Direction direction, const PitchedCopy& memory, std::byte* packed,
                    StreamHandle stream) override {
    if (memory.row_pitch > largest_pitch)
      return Runtime::copy_pitched(direction, memory, packed, stream);
    const bool reads = direction == Direction::read;
    if (memory.planes == 1) {
      return check(
          reads ? Api::copy_rows(memory.start, memory.row_pitch, packed, memory.width, memory.width,
                                 memory.rows, Api::copy_any_direction, native(stream))
                : Api::copy_rows(packed, memory.width, memory.start, memory.row_pitch, memory.width,
                                 memory.rows, Api::copy_any_direction, native(stream)),
          "copy rows");
    }
    typename Api::PlanesCopy copy{};
    (reads ? copy.dstPtr : copy.srcPtr) = {memory.start, memory.row_pitch, memory.width,
                                           memory.plane_pitch / memory.row_pitch};
    (reads ? copy.srcPtr : copy.dstPtr) = {packed, memory.width, memory.width, memory.rows};
    copy.extent = {memory.width, memory.rows, memory.planes};
    copy.kind = Api::copy_any_direction;
    check(Api::copy_planes(&copy, native(stream)), "copy planes of rows");
  }

  void fill(void* memory, std::byte value, std::size_t size, StreamHandle stream) override {
    check(Api::fill(memory, std::to_integer<int>(value), size, native(stream)), "fill memory");
  }

  void prefetch(const void* memory, std::size_t size, std::optional<int> device,
                StreamHandle stream) override {
    // A device without concurrent managed access rejects the prefetch, and migrates at its next
    // launch.
    clear_error(Api::prefetch(memory, size, device, native(stream)));
  }

  bool is_known_idle(StreamHandle stream) override {
    // Work that is ordered after the default stream must also wait for other streams.
    if (stream == nullptr || native(stream) == Api::legacy_stream()) return false;
    const Status status = Api::query_stream(native(stream));
    clear_error(status);
    return status == Api::success;
  }

  void wait_for_stream(StreamHandle stream) override {
    check(Api::synchronize_stream(native(stream)), "finish the work of a stream");
  }

  void wait_for_device() override { check(Api::synchronize_device(), "finish the device's work"); }

  EventHandle create_event() override {
    NativeEvent event{};
    check(Api::create_event(&event, Api::event_without_timing), "create an event");
    return event;
  }

  void destroy_event(EventHandle event) noexcept override {
    clear_error(Api::destroy_event(static_cast<NativeEvent>(event)));
  }

  void record(EventHandle event, StreamHandle stream) override {
    check(Api::record_event(static_cast<NativeEvent>(event), native(stream)), "record an event");
  }

  bool has_happened(EventHandle event) override {
    const Status status = Api::query_event(static_cast<NativeEvent>(event));
    if (status == Api::not_ready) {
      clear_error(status);
      return false;
    }
    check(status, "finish the work of a stream");
    return true;
  }

  void await_event(EventHandle event, StreamHandle stream) override {
    check(Api::await_event(native(stream), static_cast<NativeEvent>(event), 0),
          "make a stream wait for an event");
  }

 protected:
  using Status = typename Api::Status;
  using NativeStream = typename Api::Stream;
  using NativeEvent = typename Api::Event;

  static NativeStream native(StreamHandle stream) { return static_cast<NativeStream>(stream); }

  /// Clears the thread's last error if it is `status`, so that the program's next launch check does
  /// not report Sluice's error.
  static void clear_error(Status status) noexcept {
    if (status != Api::success && Api::peek_last_error() == status) (void)Api::take_last_error();
  }

  static void check(Status status, std::string_view action, ErrorKind kind = ErrorKind::runtime) {
    if (status == Api::success) return;
    clear_error(status);
    fail(status == Api::out_of_memory ? ErrorKind::out_of_memory : kind, "{} cannot {}: {}{}",
         Api::name, action, Api::error_text(status),
         status == Api::system_call_failed
             ? "; it needs descriptors and threads of its own, so check 'ulimit -n' and 'ulimit -u'"
             : "");
  }

 private:
  /// The maximum pitch that the devices of both vendors report.
  static constexpr std::size_t largest_pitch = (std::size_t{1} << 31) - 1;

  /// Returns the device's PCI address in the form that sysfs uses.
  static std::string pci_address(int device) {
    std::array<char, 32> text{};
    check(Api::pci_bus_id(text.data(), text.size(), device), "tell a device's PCI address",
          ErrorKind::unavailable);
    std::transform(text.begin(), text.end(), text.begin(),
                   [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
    return text.data();
  }

  std::vector<int> numa_nodes_;
};

}  // namespace sluice::detail
