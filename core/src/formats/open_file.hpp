#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>

#include <sluice/storage.hpp>

#include "base/fail.hpp"
#include "base/sizes.hpp"
#include "drive/replacement.hpp"

namespace sluice::detail {

/// Opens a file by its name, and refuses a controller's.
[[nodiscard]] Storage storage_of_arrays(const std::string& name, Mode mode,
                                        Links links = Links::follow);

/// A file of arrays, as it was when its header was read.
class OpenFile {
 public:
  explicit OpenFile(const std::string& name);

  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] const std::string& name() const { return storage_.name(); }
  /// Absolute.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(opened_.st_size); }
  [[nodiscard]] bool is_behind(int fd) const;

  /// For what is not an array's values. `what` is for the message if the file ends too early.
  [[nodiscard]] std::string read(Extent range, std::string_view what) const;
  [[nodiscard]] bool holds(Extent range) const {
    return range.offset <= size() && range.size <= size() - range.offset;
  }
  void require_inside(Extent range, std::string_view what) const;
  /// Throws `replaced` if it has been written since, so that its header may be another by now.
  void require_unchanged() const;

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
};

}  // namespace sluice::detail
