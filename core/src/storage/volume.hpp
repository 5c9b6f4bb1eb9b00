#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "drive/drive.hpp"
#include "storage/layout.hpp"
#include "storage/set_labels.hpp"

namespace sluice::detail {

/// The benchmark lays stripes over files that are no set, and checks the bytes itself.
enum class Labels { heeded, ignored };

using Drives = std::vector<std::shared_ptr<Drive>>;

/// The bytes of a range that one drive holds, and where it has them.
struct Share {
  Drive* drive;
  std::size_t index;
  Extent range;

  /// Takes this share off the front of `rest`, as a command for the drive.
  [[nodiscard]] Command take_from(Command& rest) const {
    const Command part{rest.direction, rest.memory, range.size, range.offset, nullptr, rest.wait};
    rest.advance(range.size);
    return part;
  }
};

/// The regular file that would carry a drive's label, or null.
[[nodiscard]] File* labelled_file(Drive& drive);

/// One or more drives and their layout, as one range of bytes. Calls that `Drive` has too mean the
/// same here. Any number of threads may use it at once.
class Volume {
 public:
  explicit Volume(std::shared_ptr<Drive> drive) : Volume({std::move(drive)}, {}, Labels::ignored) {}
  Volume(Drives drives, const Layout& layout, Labels labels);
  Volume(const Volume&) = delete;
  Volume& operator=(const Volume&) = delete;
  ~Volume();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// What all drives have in common. The routes are those of a single drive, or of files.
  [[nodiscard]] const DriveTraits& traits() const { return traits_; }
  [[nodiscard]] const Drives& drives() const { return drives_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  /// The one drive that has all bytes at the same offsets, or null.
  [[nodiscard]] Drive* sole_drive() const { return sole_; }
  [[nodiscard]] File* cached_file() const {
    return sole_ != nullptr ? sole_->cached_file() : nullptr;
  }

  /// The start of `range`, as far as it lies in one piece.
  [[nodiscard]] Share first_share(Extent range) const {
    const Layout::Place place = layout_.first_place(range);
    return {drives_[place.drive].get(), place.drive, place.range};
  }
  /// One for each drive, in their order; it may be empty.
  [[nodiscard]] std::vector<Share> shares(Extent range) const;

  /// As far as the drives hold the bytes without a gap.
  [[nodiscard]] std::uint64_t size();
  [[nodiscard]] std::uint64_t last_seen_size() const { return first_gap(Sizes::last_seen).offset; }
  /// Throws if `range` runs past the end, unless it is a write that can grow the volume.
  void require_inside(Direction direction, Extent range);
  void before_write(Extent range);
  /// Makes what lies before a write readable, as a single file does by itself.
  void after_write(Extent range);
  void sync();
  void move(Command command) const;

  [[nodiscard]] Receipt receipt(Direction direction, Extent range, IoMode mode,
                                const PreparedBuffer* buffer) const;
  [[nodiscard]] bool has_one_route(IoMode mode) const;

  // The queues: volume_queues.cpp.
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
  /// One drive's part of a buffer that this volume has prepared, which may be null.
  [[nodiscard]] PreparedBuffer* part_of(const PreparedBuffer* buffer, std::size_t drive) const;

  Drives drives_;
  Layout layout_;
  Drive* sole_;
  std::string name_;
  DriveTraits traits_;
  /// Opening a controller's queue may wait for one, so all threads open them in the same order.
  std::vector<std::size_t> opening_order_;
  std::optional<SetLabels> labels_;
  /// A set has held this many bytes. If it holds fewer, a member has lost some.
  std::atomic<std::uint64_t> known_size_ = 0;
  ProcessMark opener_;
};

}  // namespace sluice::detail
