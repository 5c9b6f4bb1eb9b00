#pragma once

#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include <sluice/storage.hpp>

#include "base/descriptor.hpp"
#include "base/sizes.hpp"
#include "drive/drive.hpp"
#include "drive/file_system.hpp"
#include "drive/replacement.hpp"
#include "drive/stamp.hpp"
#include "drive/sync_record.hpp"
#include "drive/thread_descriptors.hpp"
#include "drive/truncation_canary.hpp"

namespace sluice::detail {

/// A regular file or a block device. `move` goes through the page cache; queues use O_DIRECT.
class File : public Drive {
 public:
  /// How to query the file's status. Only a query by name detects that the file has been replaced,
  /// but it takes longer.
  enum class StatMode { by_name, by_descriptor };
  struct Status {
    std::uint64_t size;
    Stamp stamp;
  };

  File(const std::string& name, Mode mode, Links links = Links::follow);
  ~File() override;

  std::uint64_t size() override { return query_status(StatMode::by_name).size; }
  [[nodiscard]] std::uint64_t last_seen_size() const override {
    return last_seen_size_.load(std::memory_order_relaxed);
  }
  void before_write(Extent range) override;
  void sync() override;
  void move(Command command) override;
  [[nodiscard]] File* cached_file() override { return this; }
  Receipt receipt(Direction direction, Extent range, IoMode mode,
                  const PreparedBuffer* buffer) override;
  [[nodiscard]] bool has_one_route(IoMode mode) const override {
    return mode == IoMode::blocking || file_system_.treats_all_ranges_alike();
  }
  void require_queues() override;
  Alignment queue_alignment(Direction direction) override;
  std::unique_ptr<IoQueue> open_queue(unsigned depth, PreparedBuffer* buffer,
                                      QueueWait wait) override;
  std::unique_ptr<PreparedBuffer> prepare(ConstSpan buffer, Access access) override;

  void sync_with_attributes();
  /// Throws if a sync has ever failed.
  void require_nothing_lost() const { syncs_->require_no_failure(name()); }
  /// Publishes a `Mode::replace` file under its final name. Sets `is_published` after the rename,
  /// and before the rename is made durable.
  void commit(bool& is_published);
  void discard() { replacement_->discard(); }
  [[nodiscard]] const std::filesystem::path& replaced_name() const {
    return replacement_->destination();
  }

  [[nodiscard]] bool is_block_device() const { return S_ISBLK(identity_.st_mode); }
  /// Returns the file's absolute name, with all symbolic links resolved. For a writable file, this
  /// is the name at the time of opening.
  [[nodiscard]] std::filesystem::path resolved_name() const;
  /// Starts to read a short range into the page cache, and returns at once.
  void read_ahead(Extent range) const;
  [[nodiscard]] const std::filesystem::path& absolute_name() const { return absolute_name_; }
  [[nodiscard]] const FileSystem& file_system() const { return file_system_; }
  [[nodiscard]] int fd() const { return fd_.get(); }
  /// Returns an O_DIRECT descriptor of the file. Throws `unavailable` if O_DIRECT would not bypass
  /// the page cache.
  [[nodiscard]] int direct_fd() { return direct().fd.get(); }
  /// Opens a new descriptor with only the access flags and, if `uncached`, O_DIRECT.
  [[nodiscard]] Descriptor reopen(bool uncached) const;

  [[nodiscard]] bool is_same_as(const File& other) const;
  /// Extends the file to `size` bytes. Never shortens it, even if other threads write concurrently.
  void extend_to(std::uint64_t size);

  [[nodiscard]] Status query_status(StatMode how);
  /// Returns the stamp from an earlier status query.
  [[nodiscard]] Stamp last_stamp() const { return {last_stamp_.load(std::memory_order_relaxed)}; }
  /// Waits for a truncation that is in progress but does not show in the file's status yet. Call
  /// this after a copy from a mapping.
  void await_truncation() const;
  /// Waits until the buffered writes that are in progress have finished.
  void await_buffered_writes() const;
  /// Waits until the direct writes that are in progress have submitted all their requests. Returns
  /// false if it cannot, as on a read-only mount.
  [[nodiscard]] bool await_submissions() const;
  /// Returns a canary that watches as much of the first `size` bytes as possible. Requests share
  /// the canary.
  [[nodiscard]] std::shared_ptr<const TruncationCanary> canary_for(std::uint64_t size);

 private:
  struct Direct {
    Descriptor fd;
    Alignment alignment;
  };
  struct SharedCanary {
    std::mutex mutex;
    std::shared_ptr<const TruncationCanary> current;
  };
  const Direct& direct();

  Mode mode_;
  std::filesystem::path absolute_name_;
  /// Empty in `Mode::read`, which seldom needs it. Resolving takes a fifth of the time of opening.
  std::filesystem::path resolved_name_;
  /// False for a file that has no name yet, or is named by a descriptor.
  std::atomic<bool> can_be_replaced_;
  std::atomic<bool> has_name_to_sync_ = false;
  std::optional<Replacement> replacement_;
  /// Present only if the file may be written.
  std::optional<SyncRecord> syncs_;
  Descriptor fd_;
  ThreadDescriptors thread_descriptors_{fd_};
  struct stat identity_ {};
  FileSystem file_system_;
  PerProcess<SharedCanary> canary_;
  /// Set once, under `lock_against_fork`.
  std::optional<Direct> direct_;
  std::atomic<bool> has_direct_ = false;
  std::atomic<bool> has_had_queue_ = false;
  std::atomic<std::uint64_t> last_seen_size_ = 0;
  std::atomic<std::uint64_t> last_stamp_ = Stamp::too_recent;
  /// When the last write began, by `FileVersion::clock_nanoseconds`.
  std::atomic<std::int64_t> last_write_ = 0;
};

}  // namespace sluice::detail
