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
  if (memory.space() == Space::host) {
    static const Device host = current(Backend::host);
    return host;
  }
  const Backend backend = backend_of(memory.space());
  if (memory.size() == 0) return current(backend);
  Runtime& runtime = runtime_of(backend);
  const Location location = runtime.locate(memory.data());
  const Space found = space_with(backend, location.kind);
  // Kokkos can be built to back its device space with managed memory, which copies serve as well.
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
  // Even if it is the same: on a new thread this is what binds the context.
  device.runtime->set_device(device.index);
}

DeviceScope::~DeviceScope() {
  if (previous_ == device_.index) return;
  try {
    device_.runtime->set_device(previous_);
  } catch (const Error&) {
    // Only a runtime that is already broken refuses a device that it had; its next call says so.
  }
}

Pinning::Pinning(Device device, void* memory, std::size_t size, Access access)
    : runtime_(*device.runtime), memory_(memory) {
  const DeviceScope scope(device);
  runtime_.pin(memory, size, access);
}

}  // namespace sluice::detail
