#include <sluice/buffer.hpp>

#include <limits>
#include <map>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "base/process.hpp"
#include "base/sizes.hpp"
#include "memory/device.hpp"

namespace sluice {

using detail::MemoryKind;

namespace {

struct LiveBuffer {
  std::size_t size;
  std::weak_ptr<const void> allocation;
};

/// All live Buffers by address, guarded by `lock_against_fork`. The map is never destroyed, since a
/// Buffer may be a static object.
std::map<std::uintptr_t, LiveBuffer>* live_buffers = nullptr;

}  // namespace

void detail::require_room(Space space, std::size_t count, std::size_t value_size, Stream on) {
  if (count > std::numeric_limits<std::ptrdiff_t>::max() / value_size) {
    fail(ErrorKind::out_of_memory, "cannot allocate {} {}", count,
         value_size == 1 ? "bytes" : fmt::format("values of {} bytes", value_size));
  }
  if (kind_of(space) == MemoryKind::pinned)
    require_room_in_container(count * value_size, "pinned memory");
  if (kind_of(space) != MemoryKind::managed) return;
  // The runtime would allocate more managed memory than is free, and touching it can hang the GPU.
  const Device device = Device::to_allocate(space, on);
  const DeviceScope scope(device);
  const std::size_t free_bytes = device.runtime->free_device_bytes();
  if (count * value_size > free_bytes) {
    fail(ErrorKind::out_of_memory,
         "{} bytes of managed memory are more than the {} that the GPU has free",
         count * value_size, free_bytes);
  }
}

class Buffer::Allocation {
 public:
  Allocation(Stream on, Space space, std::size_t size)
      : device_(detail::Device::to_allocate(space, on)),
        kind_(detail::kind_of(space)),
        size_(size) {
    const detail::DeviceScope scope(device_);
    detail::require_room(space, size, 1);
    memory_ = static_cast<std::byte*>(device_.runtime->allocate(kind_, size + buffer_alignment));
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    {
      const auto lock = detail::lock_against_fork();
      if (live_buffers != nullptr) live_buffers->erase(detail::address_of(data()));
    }
    // A forked child can free its own copy of host memory, but has no GPU runtime to free other
    // memory.
    if (kind_ != MemoryKind::pageable && !creator_.is_this_process()) return;
    detail::release_on(device_, [this](auto& runtime) { runtime.release(kind_, memory_); });
  }

  [[nodiscard]] std::byte* data() const { return detail::align_up(memory_, buffer_alignment); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  detail::Device device_;
  detail::ProcessMark creator_;
  MemoryKind kind_;
  std::size_t size_;
  std::byte* memory_ = nullptr;
};

std::shared_ptr<const void> detail::buffer_around(ConstSpan memory) {
  const Extent wanted{address_of(memory.data()), memory.size()};
  const auto lock = lock_against_fork();
  if (live_buffers == nullptr) return nullptr;
  auto found = live_buffers->upper_bound(wanted.offset);
  if (found == live_buffers->begin()) return nullptr;
  const auto& [start, buffer] = *--found;
  return Extent{start, buffer.size}.contains(wanted) ? buffer.allocation.lock() : nullptr;
}

Buffer::Buffer(Stream on, Space space, std::size_t size) : space_(space) {
  detail::translate_exceptions([&] {
    allocation_ = std::make_shared<Allocation>(on, space, size);
    const auto lock = detail::lock_against_fork();
    if (live_buffers == nullptr) live_buffers = new std::map<std::uintptr_t, LiveBuffer>;
    (*live_buffers)[detail::address_of(data())] = {size, allocation_};
  });
}
Buffer::Buffer(Buffer&& other) noexcept = default;
Buffer& Buffer::operator=(Buffer&& other) noexcept = default;
Buffer::~Buffer() = default;

std::byte* Buffer::data() const noexcept { return allocation_ ? allocation_->data() : nullptr; }
std::size_t Buffer::size() const noexcept { return allocation_ ? allocation_->size() : 0; }

Span Buffer::span(std::size_t offset, std::size_t size) const {
  if (offset > this->size() || size > this->size() - offset) {
    detail::fail(ErrorKind::invalid_argument, "{} bytes at offset {} do not fit a buffer of {}",
                 size, offset, this->size());
  }
  return {data() + offset, size, space_};
}

}  // namespace sluice
