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

/// Opens a file by its name, and refuses a controller's.
[[nodiscard]] Storage storage_of_arrays(const std::string& name, Mode mode,
                                        Links links = Links::follow);

/// Called between the parts of a long piece of work, which it may end by throwing.
using Progress = std::function<void()>;

/// A file of arrays, as it was when its header was read.
class OpenFile {
 public:
  /// First waits for this process's saves of the file.
  explicit OpenFile(const std::string& name, const OpenOptions& options = {});
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  [[nodiscard]] const OpenOptions& options() const { return options_; }
  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] const std::string& name() const { return storage_.name(); }
  /// Absolute.
  [[nodiscard]] const std::filesystem::path& path() const;
  /// The same after all symbolic links.
  [[nodiscard]] std::filesystem::path resolved_path() const;
  [[nodiscard]] std::uint64_t size() const { return opened_.size; }
  [[nodiscard]] const FileVersion& version() const { return opened_; }
  [[nodiscard]] bool is_behind(int fd) const;

  /// For metadata. `what` is for the message if the file ends too early.
  [[nodiscard]] std::string read(Extent range, std::string_view what) const;
  /// The same for values and their checksums, on which no description rests.
  [[nodiscard]] std::string read_values(Extent range, std::string_view what) const;
  /// For metadata that lies inside the file.
  void read_into(Extent range, std::byte* bytes) const;
  /// The same for values, with a plain system call.
  void read_values_into(Extent range, std::byte* bytes) const;
  /// Reads a range but for its holes, to learn whether that can be done.
  void read_written_parts(Extent range, const Progress& progress) const;
  [[nodiscard]] bool holds(Extent range) const {
    return range.offset <= size() && range.size <= size() - range.offset;
  }
  void require_inside(Extent range, std::string_view what) const;
  /// Throws `replaced` if it has been written since, so that its header may be another by now.
  void require_unchanged() const;
  /// Whether `require_unchanged` notices any write from now on, and not just those of metadata.
  [[nodiscard]] bool shows_every_change() const { return !is_early_; }
  /// Throws if a writer holds the lock that libhdf5 takes. A file system without locks has none.
  void require_unlocked() const;
  /// From now on `require_current` also asks for that lock.
  void heed_locks() const { heeds_locks_ = true; }
  /// Before values are read. Throws if the file has changed, or if newer ones may be on their way.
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
  /// The first bytes, which a format looks at in many small parts.
  std::string head_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  /// A write just after the opening can leave the version as it is. So the metadata that has been
  /// read during that time is kept as checksums, and is read again until the time is over.
  /// Each entry is an offset, a size and a checksum. The lock against forks guards them.
  mutable std::set<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>> early_metadata_;
  mutable std::atomic<bool> is_early_ = true;
  OpenOptions options_;
  mutable std::atomic<bool> heeds_locks_ = false;
};

}  // namespace sluice::detail
