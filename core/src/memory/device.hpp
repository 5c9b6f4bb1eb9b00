#pragma once

#include <exception>
#include <memory>

#include <sluice/span.hpp>
#include <sluice/stream.hpp>

#include "memory/runtime.hpp"

namespace sluice::detail {

/// One device of one runtime. The host counts as one.
struct Device {
  Runtime* runtime = nullptr;
  int index = 0;

  /// One device of one runtime. The host also counts as a device.
  [[nodiscard]] static Device current(Backend backend);
  [[nodiscard]] static Device of(Stream stream);
  /// Returns the device for an allocation in `space`: the stream's device if the stream has the
  /// space's backend, and otherwise the current device.
  [[nodiscard]] static Device to_allocate(Space space, Stream on) {
    return on.backend == backend_of(space) ? of(on) : current(backend_of(space));
  }
  /// The device that `memory` belongs to. Throws if the runtime places it in another space.
  [[nodiscard]] static Device owning(ConstSpan memory);

  [[nodiscard]] int numa_node() const { return bound_node_or(runtime->numa_node(index)); }
  bool operator==(const Device&) const = default;
};

/// Returns the device that copies to and from memory of `space` on `owner`. For host memory, this
/// is the host.
[[nodiscard]] inline Device copier_for(Space space, Device owner) {
  return is_host_memory(space) ? Device::current(Backend::host) : owner;
}

/// Wraps every runtime call that acts on a device, so that the call has no side effect on the
/// program. The scope makes the device current on this thread and keeps the calls out of any graph
/// capture. The destructor restores the program's device and capture mode.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  Device device_;
  int previous_;
  int capture_mode_ = 0;
};

/// Calls `release` with the device current. This is safe in a destructor, on any thread.
template <class Release>
void release_on(Device device, const Release& release) noexcept {
  try {
    const DeviceScope scope(device);
    release(*device.runtime);
  } catch (const std::exception&) {
    // A runtime that rejects its own device has shut down, and has already freed its resources.
  }
}

/// Returns a pointer to the same object, whose deleter releases it with `device` current.
template <class Resource>
std::shared_ptr<Resource> released_on(Device device, std::shared_ptr<Resource> resource) {
  Resource* const object = resource.get();
  return {object, [device, kept = std::move(resource)](Resource*) mutable {
            release_on(device, [&](Runtime&) { kept.reset(); });
          }};
}

/// Waits for all work on a device.
inline void wait_for(Device device) {
  const DeviceScope scope(device);
  device.runtime->wait_for_device();
}

/// Throws if the stream is being captured into a graph. Its earlier work would never finish, and
/// querying the stream would invalidate the capture. The stream's device must be current.
void require_running(Device device, StreamHandle stream);

inline void wait_for(Stream stream) {
  if (stream.backend == Backend::host) return;
  const Device device = Device::of(stream);
  const DeviceScope scope(device);
  require_running(device, stream.handle);
  device.runtime->wait_for_stream(stream.handle);
}

/// Whether `space` is managed memory on a device without concurrent managed access. Such a device
/// must be idle whenever the runtime or the caller may touch managed memory from the host.
[[nodiscard]] inline bool lacks_concurrent_access(Space space, Device device) {
  return kind_of(space) == MemoryKind::managed &&
         !device.runtime->has_concurrent_managed_access(device.index);
}

inline void wait_unless_concurrent(Space space, Device device) {
  if (lacks_concurrent_access(space, device)) wait_for(device);
}

/// Host memory that a runtime has pinned, so that its copy engine can reach it.
class Pinning {
 public:
  Pinning(Device device, void* memory, std::size_t size, Access access);
  Pinning(const Pinning&) = delete;
  Pinning& operator=(const Pinning&) = delete;
  ~Pinning();

  /// Whether a device reset has unpinned the memory.
  [[nodiscard]] bool was_reset() const;
  /// Returns the address at which kernels access the byte at `pinned`.
  [[nodiscard]] void* kernel_address(void* pinned) const;

 private:
  Device device_;
  void* memory_;
  std::uint64_t context_ = 0;
};

/// An event of a GPU runtime. Its device must be current for every call except the destructor.
class Event {
 public:
  explicit Event(Device device) : device_(device), handle_(device.runtime->create_event()) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  [[nodiscard]] Device device() const { return device_; }
  /// Whether a device reset has destroyed the event.
  [[nodiscard]] bool has_ended() const { return device_.runtime->context_identity() != context_; }
  void record(StreamHandle stream) { device_.runtime->record(handle_, stream); }
  void hold(StreamHandle stream) const { device_.runtime->await_event(handle_, stream); }
  [[nodiscard]] bool has_happened() const { return device_.runtime->has_happened(handle_); }

 private:
  Device device_;
  EventHandle handle_;
  std::uint64_t context_ = device_.runtime->context_identity();
};

}  // namespace sluice::detail
