#pragma once

#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <tuple>

#include <sluice/array_file.hpp>
#include <sluice/storage.hpp>

#include "base/fail.hpp"
#include "base/sizes.hpp"
#include "drive/file_version.hpp"
#include "drive/replacement.hpp"

namespace sluice::detail {

/// Opens a file by name. Rejects the name of an NVMe controller.
[[nodiscard]] Storage storage_of_arrays(const std::string& name, Mode mode,
                                        Links links = Links::follow);

/// Called between the parts of a long operation. It may throw to cancel the operation.
using Progress = std::function<void()>;

/// An open file of arrays, which remembers the version that it had when its header was read.
class OpenFile {
 public:
  /// Waits for this process's pending saves of the file before opening it.
  explicit OpenFile(const std::string& name, const OpenOptions& options = {});
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  [[nodiscard]] const OpenOptions& options() const { return options_; }
  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] const std::string& name() const { return storage_.name(); }
  /// The absolute path.
  [[nodiscard]] const std::filesystem::path& path() const;
  /// The absolute path with all symbolic links resolved.
  [[nodiscard]] std::filesystem::path resolved_path() const;
  [[nodiscard]] std::uint64_t size() const { return opened_.size; }
  [[nodiscard]] const FileVersion& version() const { return opened_; }
  /// Whether the descriptor `fd` refers to this file.
  [[nodiscard]] bool is_same_file(int fd) const;

  /// Reads metadata. `what` names it in the message if the file ends too early.
  [[nodiscard]] std::string read(Extent range, std::string_view what) const;
  /// Like `read`, for values and their checksums. No description depends on those, so they are not
  /// recorded in `early_metadata_`.
  [[nodiscard]] std::string read_values(Extent range, std::string_view what) const;
  /// Reads metadata from a range that must be inside the file.
  void read_into(Extent range, std::byte* bytes) const;
  /// Like `read_into`, for values. Uses a plain system call.
  void read_values_into(Extent range, std::byte* bytes) const;
  /// Reads a range, skipping its holes, to check that it is readable.
  void read_written_parts(Extent range, const Progress& progress) const;
  [[nodiscard]] bool holds(Extent range) const {
    return range.offset <= size() && range.size <= size() - range.offset;
  }
  void require_inside(Extent range, std::string_view what) const;
  /// Throws `replaced` if the file has been written since it was opened, because its header may
  /// have changed.
  void require_unchanged() const;
  /// Whether `require_unchanged` will notice any write from now on, and not only changes of
  /// metadata.
  [[nodiscard]] bool shows_every_change() const { return !is_early_; }
  /// Throws if a writer holds libhdf5's file lock. Passes on a file system without locks.
  void require_unlocked() const;
  /// Makes `require_current` check that lock from now on.
  void enable_lock_checks() const { checks_locks_ = true; }
  /// Call before reading values. Throws if the file has changed, or if a writer may still be
  /// changing it.
  void require_current() const;
  [[noreturn]] void fail_as_being_written() const;

  template <class... Args>
  [[noreturn]] void fail_damaged(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorKind::wrong_bytes, "{} is damaged: {}", name(),
         fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  [[nodiscard]] struct statx status() const;
  void note_metadata(Extent range, const void* bytes) const;
  [[nodiscard]] bool has_same_metadata(std::int64_t now) const;

  Storage storage_;
  FileVersion opened_;
  /// A copy of the file's first bytes, which the formats read in many small parts.
  std::string head_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  /// A write within the same timestamp tick as the opening can leave the version unchanged. So
  /// metadata that is read during that tick is remembered by checksum, and is compared again until
  /// the tick is over. Each entry is an offset, a size and a checksum. `lock_against_fork` guards
  /// the set.
  mutable std::set<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>> early_metadata_;
  mutable std::atomic<bool> is_early_ = true;
  OpenOptions options_;
  mutable std::atomic<bool> checks_locks_ = false;
};

}  // namespace sluice::detail
