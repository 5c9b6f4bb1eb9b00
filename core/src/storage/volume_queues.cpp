// The methods of Volume that use the drives' queues. With a single drive, each call is forwarded
// unchanged.

#include <algorithm>
#include <exception>

#include "base/fail.hpp"
#include "drive/file.hpp"
#include "drive/splitting_queue.hpp"
#include "drive/uring_queue.hpp"
#include "storage/volume.hpp"

namespace sluice::detail {
namespace {

/// One buffer, as prepared by each drive.
struct DriveBuffers : PreparedBuffer {
  [[nodiscard]] bool is_in_device() const override {
    return std::ranges::any_of(each, [](const auto& one) { return one && one->is_in_device(); });
  }

  /// Indexed by drive. All files share one prepared buffer, since they share one io_uring.
  std::vector<std::shared_ptr<PreparedBuffer>> each;
};

}  // namespace

/// Splits commands at stripe boundaries, and feeds one queue per controller and one queue for all
/// files.
class Volume::DriveQueues : public SplittingQueue {
 public:
  DriveQueues(const Volume& volume, unsigned depth, PreparedBuffer* buffer, QueueWait wait)
      : SplittingQueue(depth),
        volume_(volume),
        parts_(std::max(depth, fewest_parts)),
        queues_(volume.drives_.size()),
        queue_of_(volume.drives_.size()) {
    for (unsigned place = 0; place < parts_.size(); ++place) free_.push_back(place);
    for (const std::size_t index : volume.opening_order_) open(index, buffer, wait);
  }

 private:
  /// Enough parts in flight for one large command to keep every drive busy.
  static constexpr unsigned fewest_parts = 128;

  struct Part {
    unsigned slot = 0;
    std::size_t queue = 0;
    /// The part's sequence number, or 0 once it has finished.
    std::uint64_t number = 0;
  };
  struct DriveQueue {
    std::unique_ptr<IoQueue> queue;
    unsigned in_flight = 0;
    /// The error from opening a disabled controller's queue. Only commands for that controller
    /// fail.
    std::exception_ptr refusal;
  };

  void open(std::size_t index, PreparedBuffer* buffer, QueueWait wait) {
    Drive& drive = *volume_.drives_[index];
    const auto places = static_cast<unsigned>(parts_.size());
    queue_of_[index] = index;
    if (!drive.traits().is_file) {
      try {
        queues_[index].queue = drive.open_queue(places, volume_.part_of(buffer, index), wait);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::timeout && error.kind() != ErrorKind::controller) throw;
        queues_[index].refusal = std::current_exception();
      }
      return;
    }
    const int fd = drive.cached_file()->direct_fd();
    if (files_ == nullptr) {
      auto queue = open_uring_queue(fd, drive.name(), places, volume_.part_of(buffer, index));
      files_ = queue.get();
      queues_[queue_of_files_ = index].queue = std::move(queue);
    }
    queue_of_[index] = queue_of_files_;
  }

  bool has_room() override { return !free_.empty(); }

  void start_part(unsigned slot, Command& rest) override {
    const Share share = volume_.first_share({rest.offset, rest.size});
    DriveQueue& drive_queue = queues_[queue_of_[share.index]];
    if (drive_queue.refusal) std::rethrow_exception(drive_queue.refusal);
    if (drive_queue.queue.get() == files_)
      files_->select_file(share.drive->cached_file()->direct_fd(), share.drive->name());
    parts_[free_.back()] = {slot, queue_of_[share.index], ++started_};
    Command part = share.take_from(rest);
    part.buffer = volume_.part_of(rest.buffer, share.index);
    drive_queue.queue->push(free_.back(), part);
    ++drive_queue.in_flight;
    free_.pop_back();
  }

  // Polls every queue, because a queue submits its pending commands only when it is polled.
  std::optional<unsigned> poll_part() override {
    if (finished_.empty()) {
      for (DriveQueue& drive_queue : queues_) {
        while (drive_queue.in_flight > 0) {
          const auto place = drive_queue.queue->poll();
          if (!place) break;
          finished_.push_back(release_part(*place));
        }
      }
    }
    if (finished_.empty()) return std::nullopt;
    const unsigned slot = finished_.back();
    finished_.pop_back();
    return slot;
  }

  // Waits on the queue with the oldest part. That part delays the request, and its timeout expires
  // first.
  unsigned wait_part() override {
    if (const auto slot = poll_part()) return *slot;
    const Part* oldest = &parts_.front();
    for (const Part& part : parts_) {
      if (part.number != 0 && (oldest->number == 0 || part.number < oldest->number)) oldest = &part;
    }
    return release_part(queues_[oldest->queue].queue->wait());
  }

  unsigned release_part(unsigned place) {
    Part& part = parts_[place];
    part.number = 0;
    --queues_[part.queue].in_flight;
    free_.push_back(place);
    return part.slot;
  }

  const Volume& volume_;
  std::vector<Part> parts_;
  std::vector<unsigned> free_;
  std::vector<unsigned> finished_;
  std::uint64_t started_ = 0;
  std::vector<DriveQueue> queues_;
  /// For each drive, the index of its queue in `queues_`.
  std::vector<std::size_t> queue_of_;
  FileQueue* files_ = nullptr;
  std::size_t queue_of_files_ = 0;
};

PreparedBuffer* Volume::part_of(const PreparedBuffer* buffer, std::size_t drive) const {
  return buffer != nullptr ? static_cast<const DriveBuffers*>(buffer)->each[drive].get() : nullptr;
}

void Volume::require_queues() const {
  for (const auto& drive : drives_) drive->require_queues();
  if (drives_.size() == 1) return;
  const std::size_t block = queue_alignment(Direction::write).block;
  if (layout_.stripe % block != 0) {
    fail(ErrorKind::unavailable, "the queues of {} need a stripe that is a multiple of {} bytes",
         name(), block);
  }
}

void Volume::require_reach(Space space, Device device) const {
  if (drives_.size() == 1) return drives_.front()->require_reach(space, device);
  for (const auto& drive : drives_) {
    if (const auto reason = unavailable_reason([&] { drive->require_reach(space, device); }))
      fail(ErrorKind::unavailable, "{}: {}", drive->name(), *reason);
  }
}

void Volume::check_peer(const Command& command, PreparedBuffer& buffer, Device device) const {
  if (sole_ != nullptr) return sole_->check_peer(command, buffer, device);
  Command rest = command;
  for (std::size_t seen = 0; seen < drives_.size() && rest.size > 0; ++seen) {
    const Share share = first_share({rest.offset, rest.size});
    const Command part = share.take_from(rest);
    PreparedBuffer& own = *part_of(&buffer, share.index);
    if (own.is_in_device()) share.drive->check_peer(part, own, device);
  }
}

Alignment Volume::queue_alignment(Direction direction) const {
  if (drives_.size() == 1) return drives_.front()->queue_alignment(direction);
  Alignment all;
  for (const auto& drive : drives_) {
    const Alignment own = drive->queue_alignment(direction);
    // Splitting at a stripe advances the memory address by whole blocks, which must keep it
    // aligned.
    all = {std::max(all.memory, own.memory), std::max({all.block, own.block, own.memory})};
  }
  return all;
}

std::unique_ptr<IoQueue> Volume::open_queue(unsigned depth, PreparedBuffer* buffer,
                                            QueueWait wait) const {
  if (sole_ != nullptr) return sole_->open_queue(depth, buffer, wait);
  return std::make_unique<DriveQueues>(*this, depth, buffer, wait);
}

void Volume::run_queued(const Command& command, PreparedBuffer* buffer) const {
  if (sole_ != nullptr) return sole_->run_queued(command, buffer);
  const Share share = first_share({command.offset, command.size});
  if (share.range.size < command.size) return open_queue(1, buffer, command.wait)->run(command);
  Command rest = command;
  share.drive->run_queued(share.take_from(rest), part_of(buffer, share.index));
}

std::unique_ptr<PreparedBuffer> Volume::prepare(ConstSpan buffer, Access access) const {
  if (sole_ != nullptr) return sole_->prepare(buffer, access);
  if (!is_host_memory(buffer.space())) require_reach(buffer.space(), Device::owning(buffer));
  auto all = std::make_unique<DriveBuffers>();
  std::shared_ptr<PreparedBuffer> for_files;
  for (const auto& drive : drives_) {
    if (!drive->traits().is_file) {
      all->each.push_back(drive->prepare(buffer, access));
      continue;
    }
    // A set that includes a controller prepares the memory of every request. Registering the memory
    // with an io_uring each time would cost more than it saves, so such a set's files skip that.
    if (!for_files && !traits_.needs_mapping) for_files = drive->prepare(buffer, access);
    all->each.push_back(for_files);
  }
  return all;
}

}  // namespace sluice::detail
