#include "memory/device.hpp"

#include "base/fail.hpp"

namespace sluice::detail {

Device Device::current(Backend backend) {
  Runtime& runtime = runtime_of(backend);
  return {&runtime, runtime.current_device()};
}

Device Device::of(Stream stream) {
  return stream.device < 0 ? current(stream.backend)
                           : Device{&runtime_of(stream.backend), stream.device};
}

Device Device::owning(ConstSpan memory) {
  if (memory.space() == Space::host) return {&runtime_of(Backend::host), 0};
  const Backend backend = backend_of(memory.space());
  if (memory.size() == 0) return current(backend);
  Runtime& runtime = runtime_of(backend);
  const Location location = runtime.locate(memory.data());
  const Space found = space_with(backend, location.kind);
  // Kokkos can be built to back its device space with managed memory, and copies work on that too.
  const bool managed_as_device =
      location.kind == MemoryKind::managed && kind_of(memory.space()) == MemoryKind::device;
  if (found != memory.space() && !managed_as_device) {
    fail(ErrorKind::invalid_argument, "the memory at {} was passed as {}, but it is {} memory",
         memory.data(), to_string(memory.space()), to_string(found));
  }
  return {&runtime, location.device};
}

DeviceScope::DeviceScope(Device device)
    : device_(device), previous_(device.runtime->current_device()) {
  // Set the device even if it is already current: on a new thread, this call binds the context.
  previous_ == device.index ? device.runtime->set_device(device.index)
                            : device.runtime->visit_device(device.index);
  capture_mode_ = device.runtime->relax_capture_mode();
}

DeviceScope::~DeviceScope() {
  device_.runtime->restore_capture_mode(capture_mode_);
  if (previous_ == device_.index) return;
  try {
    device_.runtime->end_visit(device_.index, previous_);
  } catch (const Error&) {
    // Only a broken runtime rejects a device that was current before. Its next call reports the
    // error.
  }
}

void require_running(Device device, StreamHandle stream) {
  if (!device.runtime->is_capturing(stream)) return;
  fail(
      ErrorKind::invalid_argument,
      "a transfer cannot follow a stream that is being captured into a graph; name another stream");
}

Pinning::Pinning(Device device, void* memory, std::size_t size, Access access)
    : device_(device), memory_(memory) {
  const DeviceScope scope(device);
  context_ = device.runtime->context_identity();
  device.runtime->pin(memory, size, access);
}

Pinning::~Pinning() {
  release_on(device_, [this](Runtime& runtime) {
    if (runtime.context_identity() == context_) runtime.unpin(memory_);
  });
}

bool Pinning::was_reset() const {
  // Fast path: the device is nearly always current already.
  if (device_.runtime->context_identity() == context_) return false;
  const DeviceScope scope(device_);
  return device_.runtime->context_identity() != context_;
}

void* Pinning::kernel_address(void* pinned) const {
  const DeviceScope scope(device_);
  return device_.runtime->device_address(pinned);
}

Event::~Event() {
  release_on(device_, [this](Runtime& runtime) {
    if (runtime.context_identity() == context_) runtime.destroy_event(handle_);
  });
}

}  // namespace sluice::detail
