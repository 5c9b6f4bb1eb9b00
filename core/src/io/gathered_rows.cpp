#include "io/gathered_rows.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <vector>

#include "base/cpu_cache.hpp"

namespace sluice::detail {

/// Cuts commands into rows, and keeps the source's queue full of those.
class GatheredRows::RowQueue : public IoQueue {
 public:
  RowQueue(GatheredRows& rows, unsigned depth, PreparedBuffer* buffer)
      : rows_(rows), slots_(depth), queue_(rows.source_.open_queue(rows_in_flight, buffer)) {
    for (unsigned place = 0; place < rows_in_flight; ++place) free_.push_back(place);
  }

  void push(unsigned slot, const Command& command) override {
    slots_[slot] = {command, 0};
    waiting_.push_back(slot);
  }

  std::optional<unsigned> poll() override {
    for (;;) {
      submit_waiting();
      const auto place = queue_->poll();
      if (!place) return std::nullopt;
      if (const auto slot = account(*place)) return slot;
    }
  }

  unsigned wait() override {
    for (;;) {
      submit_waiting();
      if (const auto slot = account(queue_->wait())) return *slot;
    }
  }

 private:
  /// What a drive needs for its full rate of small reads.
  static constexpr unsigned rows_in_flight = 128;

  struct Slot {
    Command unsubmitted;
    unsigned rows_left = 0;
  };

  void submit_waiting() {
    while (!waiting_.empty() && !free_.empty()) {
      Slot& slot = slots_[waiting_.front()];
      slot_of_[free_.back()] = waiting_.front();
      queue_->push(free_.back(), rows_.take_row(slot.unsubmitted));
      free_.pop_back();
      ++slot.rows_left;
      if (slot.unsubmitted.size == 0) waiting_.pop_front();
    }
  }

  std::optional<unsigned> account(unsigned place) {
    free_.push_back(place);
    Slot& slot = slots_[slot_of_[place]];
    if (--slot.rows_left > 0 || slot.unsubmitted.size > 0) return std::nullopt;
    return slot_of_[place];
  }

  GatheredRows& rows_;
  std::vector<Slot> slots_;
  std::deque<unsigned> waiting_;
  std::vector<unsigned> free_;
  std::array<unsigned, rows_in_flight> slot_of_{};
  std::unique_ptr<IoQueue> queue_;
};

Command GatheredRows::take_row(Command& rest) const {
  const std::size_t within = rest.offset % row_size_;
  const Command row{Direction::read, rest.memory, std::min(rest.size, row_size_ - within),
                    offsets_[rest.offset / row_size_] + within};
  rest.advance(row.size);
  return row;
}

void GatheredRows::move(Command command) {
  if (mapping_ != nullptr) return copy_mapped(command);
  while (command.size > 0) source_.move(take_row(command));
}

void GatheredRows::copy_mapped(Command command) const {
  const auto mapped = [&](std::uint64_t offset) {
    return mapping_->pages.data() + (offset - mapping_->extent.offset);
  };
  for (std::size_t ahead = command.offset / row_size_ + ranges_ahead; command.size > 0; ++ahead) {
    if (ahead < offsets_.size())
      prefetch_bytes(mapped(offsets_[ahead]), std::min(row_size_, range_start_bytes));
    const Command row = take_row(command);
    std::memcpy(row.memory, mapped(row.offset), row.size);
  }
}

std::unique_ptr<IoQueue> GatheredRows::open_queue(unsigned depth, PreparedBuffer* buffer) {
  return std::make_unique<RowQueue>(*this, depth, buffer);
}

}  // namespace sluice::detail
