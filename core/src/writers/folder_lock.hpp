#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>

#include "base/descriptor.hpp"
#include "drive/file_version.hpp"

namespace sluice::detail {

/// Makes this process the only writer of a folder's checkpoints or of a series, by locking a hidden
/// file. Linux releases the lock when the process ends for any reason. The file also names its
/// holder, for file systems whose locks are missing or invisible to other machines.
class FolderLock {
 public:
  /// The process-wide lock object for `file`. This call does not take the lock. `work` completes
  /// the message "another job ...", as in "saves checkpoints".
  [[nodiscard]] static std::shared_ptr<FolderLock> of(const std::filesystem::path& file,
                                                      const std::string& work);

  FolderLock(std::filesystem::path file, std::string work);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Takes the lock unless this process holds it already, and then runs `on_taking`. Throws if
  /// another job holds it.
  void hold(const std::function<void()>& on_taking);
  /// Throws if this process held the lock and another job has taken it since.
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
  /// The version that the lock file got when it was signed. Comparing it avoids reading the file at
  /// each save.
  FileVersion signed_;
  /// The signature of the job that has taken the lock from this one.
  std::string successor_;
};

}  // namespace sluice::detail
