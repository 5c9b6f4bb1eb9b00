#pragma once

#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <string>

#include <sluice/array_file.hpp>
#include <sluice/storage.hpp>

#include "base/fail.hpp"
#include "base/sizes.hpp"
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

  [[nodiscard]] const OpenOptions& options() const { return options_; }
  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] const std::string& name() const { return storage_.name(); }
  /// Absolute.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// The same after all symbolic links.
  [[nodiscard]] const std::filesystem::path& resolved_path() const;
  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(opened_.st_size); }
  [[nodiscard]] bool is_behind(int fd) const;

  /// For what is not an array's values. `what` is for the message if the file ends too early.
  [[nodiscard]] std::string read(Extent range, std::string_view what) const;
  /// Reads a range but for its holes, to learn whether that can be done.
  void read_written_parts(Extent range, const Progress& progress) const;
  [[nodiscard]] bool holds(Extent range) const {
    return range.offset <= size() && range.size <= size() - range.offset;
  }
  void require_inside(Extent range, std::string_view what) const;
  /// Throws `replaced` if it has been written since, so that its header may be another by now.
  void require_unchanged() const;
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
  [[nodiscard]] struct stat status() const;

  Storage storage_;
  std::filesystem::path path_;
  struct stat opened_;
  OpenOptions options_;
  mutable std::atomic<bool> heeds_locks_ = false;
};

}  // namespace sluice::detail
