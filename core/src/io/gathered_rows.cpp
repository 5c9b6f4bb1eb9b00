#include "io/gathered_rows.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/cpu_cache.hpp"
#include "io/splitting_queue.hpp"

namespace sluice::detail {

/// Cuts commands into rows, and keeps the source's queue full of those.
class GatheredRows::RowQueue : public SplittingQueue {
 public:
  RowQueue(GatheredRows& rows, unsigned depth, PreparedBuffer* buffer)
      : SplittingQueue(depth),
        rows_(rows),
        queue_(rows.source_.open_queue(rows_in_flight, buffer)) {
    for (unsigned place = 0; place < rows_in_flight; ++place) free_.push_back(place);
  }

 private:
  /// What a drive needs for its full rate of small reads.
  static constexpr unsigned rows_in_flight = 128;

  bool has_room() override { return !free_.empty(); }

  void start_part(unsigned slot, Command& rest) override {
    slot_of_[free_.back()] = slot;
    queue_->push(free_.back(), rows_.take_row(rest));
    free_.pop_back();
  }

  std::optional<unsigned> poll_part() override {
    const auto place = queue_->poll();
    return place ? std::optional(vacate(*place)) : std::nullopt;
  }

  unsigned wait_part() override { return vacate(queue_->wait()); }

  unsigned vacate(unsigned place) {
    free_.push_back(place);
    return slot_of_[place];
  }

  GatheredRows& rows_;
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
