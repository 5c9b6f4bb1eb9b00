#include "execute/staging_ring.hpp"

#include <deque>

#include "memory/device_context.hpp"

namespace sluice::detail {

struct StagingRing final : DeviceContext::Part {
  /// PCIe is idle for a few microseconds between two batches, which costs 1 % at this batch size.
  static constexpr std::size_t largest_batch = 16 * mib;
  /// Enqueueing a small copy takes longer than the copy itself. So scattered slots are distributed
  /// over several pumps, which threads run in parallel. More pumps than this gain nothing.
  static constexpr std::size_t scatter_pumps = 4;

  explicit StagingRing(Device owner) : device(owner) {
    pumps.emplace_back(device, memory, largest_batch);
    while (pumps.size() <= scatter_pumps)
      pumps.emplace_back(device, memory, largest_batch / scatter_pumps);
  }

  RingPump& pump_for(const RingPump::Recipient& recipient, const RingMemory::Slot& slot) {
    return pumps[recipient.is_scattered ? 1 + slot.number % scatter_pumps : 0];
  }

  void work(bool may_block = false) {
    for (RingPump& pump : pumps) pump.work(may_block);
  }

  void release_idle() override {
    for (RingPump& pump : pumps) pump.release_idle_stream();
  }

  const Device device;
  /// Host memory needs no pump: each thread copies its own slots.
  const bool is_host = device == Device::current(Backend::host);
  RingMemory memory{device};
  std::deque<RingPump> pumps;
};

RingUser::RingUser(Device copier, const Segments& segments, const Shape& shape)
    : ring_(DeviceContext::part<StagingRing>(copier)),
      is_cancelled_(shape.is_cancelled),
      own_{segments,
           shape.part.size,
           {shape.part, shape.piece, shape.alignment, shape.most_in_flight, shape.pace},
           shape.is_scattered} {
  ring_.memory.enter();
}

RingUser::~RingUser() {
  stop();
  (void)wait_for_copies();
  ring_.memory.leave();
}

std::optional<RingUser::Slot> RingUser::allocate(bool is_starved, bool& is_done) {
  if (is_cancelled_ != nullptr && *is_cancelled_) throw cancellation();
  is_done = own_.is_stopped;
  const auto slot =
      is_done ? std::nullopt : ring_.memory.allocate(own_.demand, is_starved, is_done);
  return slot ? std::optional<Slot>(std::in_place, *this, *slot) : std::nullopt;
}

std::optional<RingUser::Slot> RingUser::try_take() {
  ring_.work();
  bool is_done = false;
  return allocate(false, is_done);
}

std::optional<RingUser::Slot> RingUser::take() {
  using Clock = std::chrono::steady_clock;
  // Retry periodically, because room can also appear in the pinned pool, which sends no
  // notification.
  constexpr unsigned most_pauses_between_retries = 64;
  // A GPU copy frees a block far sooner than this. After this long, stalled reads hold all blocks.
  constexpr std::chrono::milliseconds starvation_timeout{5};
  const auto state = [this] {
    return std::pair(ring_.memory.changes(), own_.demand.in_flight.load());
  };
  auto before = state();
  std::optional<Clock::time_point> since;
  for (Backoff backoff;;) {
    bool is_done = false;
    if (auto slot = allocate(since && Clock::now() - *since > starvation_timeout, is_done);
        slot || is_done)
      return slot;
    if (!since) since = Clock::now();
    for (unsigned pauses = 0; pauses < most_pauses_between_retries && state() == before; ++pauses) {
      ring_.work();
      backoff.pause();
    }
    if (const auto now = state(); std::exchange(before, now) != now) since.reset();
  }
}

void RingUser::deliver(const RingMemory::Slot& slot) {
  if (!ring_.is_host) return ring_.pump_for(own_, slot).deliver(own_, slot);
  copy_packed_by_cpu(Direction::read, own_.segments, slot.part, slot.memory);
  release(slot);
}

void RingUser::release(const RingMemory::Slot& slot) { ring_.memory.release(own_.demand, slot); }

bool RingUser::is_gpu_waiting() const { return ring_.pumps.front().is_underfed(); }

bool RingUser::have_copies_finished() {
  if (own_.demand.in_flight > 0) ring_.work();
  return own_.demand.in_flight == 0;
}

const std::optional<Error>& RingUser::wait_for_copies() {
  for (Backoff backoff; own_.demand.in_flight > 0;) {
    ring_.work(true);
    if (own_.demand.in_flight > 0) backoff.pause();
  }
  return own_.failure;
}

}  // namespace sluice::detail
