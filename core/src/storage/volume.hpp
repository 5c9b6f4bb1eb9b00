#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "drive/drive.hpp"
#include "storage/layout.hpp"
#include "storage/set_labels.hpp"

namespace sluice::detail {

/// Whether stripe labels are checked and written. The benchmark ignores them: it stripes over files
/// that are not a set, and verifies the bytes itself.
enum class Labels { checked, ignored };

using Drives = std::vector<std::shared_ptr<Drive>>;

/// The part of a range that one drive stores. `range` has offsets on that drive.
struct Share {
  Drive* drive;
  std::size_t index;
  Extent range;

  /// Removes this share from the front of `rest`, and returns it as a command for the drive.
  [[nodiscard]] Command take_from(Command& rest) const {
    const Command part{rest.direction, rest.memory, range.size, range.offset, nullptr, rest.wait};
    rest.advance(range.size);
    return part;
  }
};

/// The regular file that would carry a drive's label, or null.
[[nodiscard]] File* labelled_file(Drive& drive);

/// One or more drives and their layout, presented as one range of bytes. Methods that `Drive` also
/// has mean the same here. Any number of threads may use a volume at once.
class Volume {
 public:
  explicit Volume(std::shared_ptr<Drive> drive) : Volume({std::move(drive)}, {}, Labels::ignored) {}
  Volume(Drives drives, const Layout& layout, Labels labels);
  Volume(const Volume&) = delete;
  Volume& operator=(const Volume&) = delete;
  ~Volume();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The traits that all drives have in common. With several drives, the routes are those of files.
  [[nodiscard]] const DriveTraits& traits() const { return traits_; }
  [[nodiscard]] const Drives& drives() const { return drives_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  /// The one drive that has all bytes at the same offsets, or null.
  [[nodiscard]] Drive* sole_drive() const { return sole_; }
  [[nodiscard]] File* cached_file() const {
    return sole_ != nullptr ? sole_->cached_file() : nullptr;
  }

  /// Returns the longest prefix of `range` that is contiguous on one drive.
  [[nodiscard]] Share first_share(Extent range) const {
    const Layout::Place place = layout_.first_place(range);
    return {drives_[place.drive].get(), place.drive, place.range};
  }
  /// Returns one share per drive, in the drives' order. A share may be empty.
  [[nodiscard]] std::vector<Share> shares(Extent range) const;

  /// Returns the offset of the first byte that the drives do not hold.
  [[nodiscard]] std::uint64_t size();
  [[nodiscard]] std::uint64_t last_seen_size() const { return first_gap(Sizes::last_seen).offset; }
  /// Throws if `range` runs past the end, unless it is a write that can grow the volume.
  void require_inside(Direction direction, Extent range);
  void before_write(Extent range);
  /// Extends the members so that all bytes before a write are readable, as they are in a single
  /// file.
  void after_write(Extent range);
  void sync();
  void move(Command command) const;

  [[nodiscard]] Receipt receipt(Direction direction, Extent range, IoMode mode,
                                const PreparedBuffer* buffer) const;
  [[nodiscard]] bool has_one_route(IoMode mode) const;

  // Queued I/O, defined in volume_queues.cpp.
  void require_queues() const;
  void require_reach(Space space, Device device) const;
  void check_peer(const Command& command, PreparedBuffer& buffer, Device device) const;
  [[nodiscard]] Alignment queue_alignment(Direction direction) const;
  [[nodiscard]] std::unique_ptr<IoQueue> open_queue(unsigned depth, PreparedBuffer* buffer,
                                                    QueueWait wait = QueueWait::unlimited) const;
  void run_queued(const Command& command, PreparedBuffer* buffer) const;
  [[nodiscard]] std::unique_ptr<PreparedBuffer> prepare(ConstSpan buffer, Access access) const;

 private:
  class DriveQueues;
  struct End {
    std::uint64_t offset;
    Drive* drive;
  };
  enum class Sizes { fresh, last_seen };

  [[nodiscard]] End first_gap(Sizes sizes = Sizes::fresh) const;
  void read_labels();
  /// Returns one drive's part of `buffer`, which this volume has prepared. `buffer` may be null.
  [[nodiscard]] PreparedBuffer* part_of(const PreparedBuffer* buffer, std::size_t drive) const;

  Drives drives_;
  Layout layout_;
  Drive* sole_;
  std::string name_;
  DriveTraits traits_;
  /// Opening a controller's queue may block, so all threads open queues in this order to avoid
  /// deadlock.
  std::vector<std::size_t> opening_order_;
  std::optional<SetLabels> labels_;
  /// The largest size that the stripe set is known to have reached. If the set is smaller, a member
  /// has been truncated.
  std::atomic<std::uint64_t> known_size_ = 0;
  ProcessMark opener_;
};

}  // namespace sluice::detail
