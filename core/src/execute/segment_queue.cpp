#include "execute/segment_queue.hpp"

namespace sluice::detail {
namespace {

/// The queue depth that a drive needs to reach its full rate of small reads.
constexpr unsigned runs_in_flight = 128;

/// A queue that runs each command as a blocking move, inside `push`.
class BlockingQueue : public IoQueue {
 public:
  explicit BlockingQueue(const Execution& execution) : execution_(execution) {}

  void push(unsigned slot, const Command& command) override {
    execution_.move_blocking(command);
    finished_.push_back(slot);
  }

  std::optional<unsigned> poll() override {
    return finished_.empty() ? std::nullopt : std::optional(wait());
  }

  unsigned wait() override {
    const unsigned slot = finished_.back();
    finished_.pop_back();
    return slot;
  }

 private:
  const Execution& execution_;
  std::vector<unsigned> finished_;
};

/// Splits commands into contiguous runs. A command's offset is a position in the transfer. A
/// command with null memory uses the transfer's own memory.
class RunQueue : public SplittingQueue {
 public:
  RunQueue(const Segments& segments, unsigned depth, unsigned runs, std::unique_ptr<IoQueue> queue)
      : SplittingQueue(depth), segments_(segments), slot_of_(runs), queue_(std::move(queue)) {
    for (unsigned place = 0; place < runs; ++place) free_.push_back(place);
  }

 private:
  bool has_room() override { return !free_.empty(); }

  void start_part(unsigned slot, Command& rest) override {
    const Extent part{rest.offset, rest.size};
    Command run = rest;
    if (rest.memory == nullptr) {
      run = segments_.first_run(rest.direction, part);
    } else {
      const Extent range = segments_.ranges.first(part);
      run.offset = range.offset;
      run.size = range.size;
      rest.memory += run.size;
    }
    rest.offset += run.size;
    rest.size -= run.size;
    slot_of_[free_.back()] = slot;
    queue_->push(free_.back(), run);
    free_.pop_back();
  }

  std::optional<unsigned> poll_part() override {
    const auto place = queue_->poll();
    return place ? std::optional(release_part(*place)) : std::nullopt;
  }

  unsigned wait_part() override { return release_part(queue_->wait()); }

  unsigned release_part(unsigned place) {
    free_.push_back(place);
    return slot_of_[place];
  }

  const Segments& segments_;
  std::vector<unsigned> free_;
  std::vector<unsigned> slot_of_;
  std::unique_ptr<IoQueue> queue_;
};

}  // namespace

SegmentQueue::SegmentQueue(const Execution& execution, const Step& step, unsigned depth,
                           PreparedBuffer* buffer)
    : transfer_(execution.transfer),
      is_one_run_(
          transfer_.segments.is_one_range(step.part) &&
          (step.executor == Executor::staged || transfer_.segments.is_one_place(step.part))) {
  const Volume& volume = execution.volume();
  // Small ranges need many commands in flight to keep a drive busy. One large range needs only
  // `depth`.
  const unsigned runs =
      is_one_run_ ? depth : std::clamp(runs_in_flight * volume.traits().width, depth, max_depth);
  queue_ = step.access == AccessMethod::queue
               ? volume.open_queue(runs, buffer, execution.queue_wait())
               : std::make_unique<BlockingQueue>(execution);
  if (!is_one_run_)
    queue_ = std::make_unique<RunQueue>(transfer_.segments, depth, runs, std::move(queue_));
}

void SegmentQueue::push(unsigned slot, Extent piece, std::byte* packed, PreparedBuffer* buffer) {
  Command command{transfer_.direction, packed, piece.size, piece.offset, buffer};
  if (is_one_run_) {
    command.offset = transfer_.segments.ranges.first(piece).offset;
    if (packed == nullptr) command.memory = transfer_.segments.places.first(piece).start;
  }
  queue_->push(slot, command);
}

}  // namespace sluice::detail
