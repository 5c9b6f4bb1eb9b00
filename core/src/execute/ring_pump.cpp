#include "execute/ring_pump.hpp"

#include <algorithm>
#include <mutex>

namespace sluice::detail {
namespace {

/// One batch runs while a second is queued. With more batches, each would be smaller.
constexpr std::size_t most_batches_in_flight = 2;

/// Returns the interval between polls of the stream. Each poll takes a runtime lock that the
/// program's own calls also need. So the pump polls about ten times per batch, assuming PCIe 5. If
/// several requests use the ring, it also polls at most once in the time that a CPU needs to fill a
/// slot.
std::chrono::nanoseconds poll_interval_for(std::size_t batch_bytes, std::size_t shared_slot_bytes) {
  return std::chrono::nanoseconds(
      std::max(batch_bytes / 512, std::min(shared_slot_bytes, 256 * kib) / 9));
}

void record_failure(RingPump::Recipient& recipient, const Error& failure) {
  if (!recipient.has_failed.exchange(true)) recipient.failure = deep_copy_of(failure);
  recipient.is_stopped = true;
}

}  // namespace

void RingPump::deliver(Recipient& recipient, const RingMemory::Slot& slot) {
  {
    const std::lock_guard lock(arrivals_lock_);
    arrivals_.push_back({&recipient, slot});
    unfinished_ += slot.part.size;
    has_arrivals_ = true;
  }
  work();
}

void RingPump::work(bool may_block) noexcept {
  if (unfinished_.load(std::memory_order_relaxed) == 0) return;
  const Clock::time_point now = Clock::now();
  const bool is_due = now >= next_poll_.load(std::memory_order_relaxed);
  if (!(is_due || (has_arrivals_ && memory_.has_one_user())) || !lock_.try_lock()) return;
  const std::lock_guard lock(lock_, std::adopt_lock);
  bool has_collected = false;
  try {
    const DeviceScope scope(device_);
    if (is_unmarked_) may_block ? finish_all() : mark();
    const bool has_room = is_due && retire_ended(now);
    const bool has_new_slots = collect_arrivals();
    has_collected = true;
    if (has_new_slots || has_room || batches_.empty()) {
      while (send_a_batch()) {
      }
    }
  } catch (...) {
    // Slots that arrived after the collection had no part in the failure, and get their own
    // attempt.
    if (!has_collected) (void)collect_arrivals();
    fail_all(current_error());
  }
}

bool RingPump::is_underfed() const {
  return unfinished_.load(std::memory_order_relaxed) < largest_batch_;
}

bool RingPump::collect_arrivals() {
  if (!has_arrivals_) return false;
  {
    const std::lock_guard lock(arrivals_lock_);
    full_.insert(full_.end(), arrivals_.begin(), arrivals_.end());
    last_slot_bytes_ = arrivals_.back().slot.part.size;
    arrivals_.clear();
    has_arrivals_ = false;
  }
  std::ranges::sort(full_, {}, [](const Delivery& one) { return one.slot.number; });
  return true;
}

bool RingPump::retire_ended(Clock::time_point now) {
  const std::size_t before = batches_.size();
  while (!batches_.empty() && stream_->reached()) retire_oldest();
  next_poll_.store(now + poll_interval_for(batches_.empty() ? 0 : batches_.front().bytes,
                                           memory_.has_one_user() ? 0 : last_slot_bytes_),
                   std::memory_order_relaxed);
  return batches_.size() < before;
}

// If the copy engine is idle, any slot is sent. If it is busy, the pump waits for a larger batch,
// and for the slots that fill the gaps between a request's full slots.
std::size_t RingPump::choose_batch() {
  if (batches_.size() >= most_batches_in_flight || is_unmarked_) return 0;
  std::size_t all_bytes = 0;
  std::size_t enough = largest_batch_ / 2;
  for (const Delivery& one : full_) {
    all_bytes += one.slot.part.size;
    enough = std::min(enough, one.to->bytes / 8);
  }
  if (!batches_.empty() && all_bytes < enough) return 0;
  const bool takes_any = batches_.empty() || all_bytes >= 2 * largest_batch_;
  std::size_t bytes = 0;
  std::erase_if(full_, [&](const Delivery& one) {
    if (bytes >= largest_batch_) return false;
    if (!one.to->is_scattered) {
      std::uint64_t& sent_up_to = one.to->sent_up_to;
      if (!takes_any && one.slot.part.offset > sent_up_to) return false;
      sent_up_to = std::max(sent_up_to, one.slot.part.end());
    }
    bytes += one.slot.part.size;
    sent_.push_back(one);
    return true;
  });
  return bytes;
}

bool RingPump::send_a_batch() {
  const std::size_t before = sent_.size();
  const std::size_t bytes = choose_batch();
  const std::span<const Delivery> batch = std::span(sent_).subspan(before);
  if (batch.empty()) return false;
  if (!stream_ || (before == 0 && stream_->has_ended())) stream_.emplace(device_);
  batches_.push_back({batch.size(), bytes});
  const Recipient* first = batch.front().to;
  if (const auto failure = try_copies(batch)) {
    // Retry a mixed batch slot by slot, so that only the request with the faulty copy fails.
    const bool is_shared = std::ranges::any_of(batch, [&](auto& one) { return one.to != first; });
    for (const Delivery& one : batch) {
      if (const auto own = is_shared ? try_copies({&one, 1}) : failure)
        record_failure(*one.to, *own);
    }
  }
  // A lone small read gets no event, because waiting for the stream is faster.
  is_unmarked_ = true;
  if (sent_.size() > 1 || first->bytes > bytes || !memory_.has_one_user()) mark();
  return true;
}

std::optional<Error> RingPump::try_copies(std::span<const Delivery> batch) noexcept {
  try {
    StreamHandle stream = stream_->enqueueing();
    for (auto next = batch.begin(); next != batch.end();) {
      const auto& [to, slot] = *next;
      Extent part = slot.part;
      while (++next != batch.end() && next->to == to && next->slot.block == slot.block &&
             next->slot.part.offset == part.end() && next->slot.memory == slot.memory + part.size)
        part.size += next->slot.part.size;
      if (!to->is_stopped) copies_.add(Direction::read, to->segments, part, slot.memory, stream);
    }
    copies_.flush(stream);
    return std::nullopt;
  } catch (...) {
    copies_.discard();
    return current_error();
  }
}

void RingPump::mark() {
  try {
    stream_->mark(0);
    is_unmarked_ = false;
  } catch (const Error&) {
    finish_all();
  }
}

void RingPump::finish_all() {
  is_unmarked_ = false;
  stream_->finish();
  while (!batches_.empty()) retire_oldest();
}

void RingPump::retire_oldest() {
  const auto ended = std::span(sent_).first(batches_.front().slots);
  for (const Delivery& one : ended) {
    unfinished_ -= one.slot.part.size;
    memory_.release(one.to->demand, one.slot);
  }
  sent_.erase(sent_.begin(), sent_.begin() + std::ssize(ended));
  batches_.erase(batches_.begin());
}

/// Fails all pending slots. Called if no stream can be created, or the runtime has stopped the
/// stream.
void RingPump::fail_all(const Error& failure) noexcept {
  drop_stream();
  is_unmarked_ = false;
  sent_.insert(sent_.end(), full_.begin(), full_.end());
  full_.clear();
  for (const Delivery& one : sent_) record_failure(*one.to, failure);
  batches_.assign(1, {sent_.size(), 0});
  retire_oldest();
}

void RingPump::drop_stream() noexcept {
  release_on(device_, [this](Runtime&) { stream_.reset(); });
}

void RingPump::release_idle_stream() {
  const std::lock_guard lock(lock_);
  if (unfinished_ == 0 && stream_) drop_stream();
}

}  // namespace sluice::detail
