#include "memory/copy_stream.hpp"

#include <deque>
#include <utility>
#include <vector>

#include <sluice/error.hpp>

#include "base/free_list.hpp"
#include "memory/device_context.hpp"

namespace sluice::detail {

struct CopyStream::Resources {
  explicit Resources(Device owner) : device(owner), stream(owner.runtime->create_stream()) {}
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources() {
    release_on(device, [this](Runtime& runtime) {
      if (!has_ended()) runtime.destroy_stream(stream);
    });
  }

  /// A device reset destroys the device's streams, and using such a stream can crash.
  [[nodiscard]] bool has_ended() const { return device.runtime->context_identity() != context; }

  std::size_t retire_oldest() {
    const std::size_t value = marks.front().second;
    spare_events.push_back(std::move(marks.front().first));
    marks.pop_front();
    return value;
  }

  Device device;
  StreamHandle stream;
  std::uint64_t context = device.runtime->context_identity();
  std::deque<std::pair<std::unique_ptr<Event>, std::size_t>> marks;
  std::vector<std::unique_ptr<Event>> spare_events;
};

class CopyStream::Idle final : public DeviceContext::Part {
 public:
  explicit Idle(Device /*device*/) {}
  void release_idle() override { streams.clear(); }

  FreeList<Resources> streams;
};

CopyStream::CopyStream(Device device) : own_(DeviceContext::part<Idle>(device).streams.take()) {
  if (!own_ || own_->has_ended()) own_ = std::make_unique<Resources>(device);
}

CopyStream::~CopyStream() {
  try {
    if (busy_ && has_ended()) return;
    finish();
    Idle& idle = DeviceContext::part<Idle>(own_->device);
    idle.streams.put(std::move(own_));
  } catch (const std::exception&) {
    // Only a request that is already failing gets here with unfinished work. If the wait fails, the
    // runtime has stopped the stream, so the stream is not returned to the pool.
  }
}

StreamHandle CopyStream::enqueueing() {
  busy_ = true;
  return own_->stream;
}

bool CopyStream::has_ended() const { return own_->has_ended(); }

void CopyStream::copy(void* to, const void* from, std::size_t size) {
  own_->device.runtime->copy(to, from, size, enqueueing());
}

void CopyStream::fill(void* memory, std::byte value, std::size_t size) {
  own_->device.runtime->fill(memory, value, size, enqueueing());
}

void CopyStream::prefetch(const void* memory, std::size_t size, std::optional<int> device) {
  own_->device.runtime->prefetch(memory, size, device, enqueueing());
}

void CopyStream::finish() {
  if (busy_) own_->device.runtime->wait_for_stream(own_->stream);
  busy_ = false;
  while (!own_->marks.empty()) own_->retire_oldest();
}

void CopyStream::mark(std::size_t value) {
  auto& spare = own_->spare_events;
  if (spare.empty()) spare.push_back(std::make_unique<Event>(own_->device));
  spare.back()->record(enqueueing());
  own_->marks.emplace_back(std::move(spare.back()), value);
  spare.pop_back();
}

std::optional<std::size_t> CopyStream::reached() {
  if (own_->marks.empty() || !own_->marks.front().first->has_happened()) return std::nullopt;
  return own_->retire_oldest();
}

std::size_t CopyStream::marks_pending() const { return own_->marks.size(); }

void copy_and_wait(Device device, void* to, const void* from, std::size_t size) {
  const DeviceScope scope(device);
  CopyStream stream(device);
  stream.copy(to, from, size);
  stream.finish();
}

}  // namespace sluice::detail
