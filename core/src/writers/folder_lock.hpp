#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>

#include "base/descriptor.hpp"
#include "drive/file_version.hpp"

namespace sluice::detail {

/// Makes this process the one writer of a folder's checkpoints or of a series, by a lock on a
/// hidden file. Linux drops the lock when the process ends, however it ends. The file also names
/// its holder, for file systems that have no locks or whose locks other machines do not see.
class FolderLock {
 public:
  /// All that this process has for one file are the same. It holds nothing yet. `work` follows
  /// "another job" in a sentence.
  [[nodiscard]] static std::shared_ptr<FolderLock> of(const std::filesystem::path& file,
                                                      const std::string& work);

  FolderLock(std::filesystem::path file, std::string work);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Throws if another job has the folder. `on_taking` runs if this call is the one that takes it.
  void hold(const std::function<void()>& on_taking);
  /// Throws if this process had the folder, and another job has taken it since.
  void require_not_lost();

 private:
  [[nodiscard]] bool is_still_held();
  [[nodiscard]] bool try_to_lock();
  void close_file();
  [[noreturn]] void fail_for(const std::string& holder) const;

  std::filesystem::path name_;
  std::string work_;
  std::string signature_;
  std::mutex mutex_;
  Descriptor file_;
  /// The time that it was given with the signature, which saves reading it at each save.
  FileVersion signed_;
  /// The job that has taken the folder from this one.
  std::string successor_;
};

}  // namespace sluice::detail
