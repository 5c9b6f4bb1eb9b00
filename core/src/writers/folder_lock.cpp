#include "writers/folder_lock.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <map>
#include <set>
#include <sstream>

#include "base/process.hpp"
#include "base/sysfs.hpp"
#include "drive/drive.hpp"
#include "formats/description.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// The descriptors of all held locks, guarded by `lock_against_fork`. A child that kept them open
/// would keep the folders locked after its parent was killed.
std::set<int>* locked_descriptors = nullptr;

[[gnu::constructor]] void close_locks_in_children() {
  pthread_atfork(nullptr, nullptr, [] {
    if (locked_descriptors == nullptr) return;
    for (const int fd : *locked_descriptors) close(fd);
    locked_descriptors->clear();
  });
}

/// Identifies a process in two lines: one for people, and one that is unique to the process. Empty
/// if the process has ended.
std::string signature_of(long process) {
  constexpr int fields_up_to_start_time = 20;
  const std::string status = read_attribute(fmt::format("/proc/{}/stat", process));
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string field;
  for (int number = 0; number < fields_up_to_start_time && fields >> field; ++number) {
    if (number == 0 && field == "Z") return {};
  }
  if (status.empty() && process != getpid()) return {};
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{} on {}\n{} {}\n", process, host.data(),
                     read_attribute("/proc/sys/kernel/random/boot_id"), field);
}

/// Reads the holder's signature. The file is opened anew, so that a network file system revalidates
/// its cache.
std::string holder_in(const fs::path& name) {
  std::array<char, 256> text{};
  const Descriptor file = Descriptor::open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file && (errno == ENOENT || errno == ESTALE)) return {};
  if (!file || ::read(file.get(), text.data(), text.size() - 1) < 0)
    fail_system(ErrorKind::io, errno, "cannot read {}", name.string());
  return text.data();
}

bool runs_on_this_machine(const std::string& holder) {
  return !holder.empty() && signature_of(std::strtol(holder.c_str(), nullptr, 10)) == holder;
}

bool has_the_name(const Descriptor& file, const fs::path& name) {
  struct stat opened {};
  struct stat named {};
  const Descriptor again = Descriptor::open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  return fstat(file.get(), &opened) == 0 && fstat(again.get(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

std::shared_ptr<FolderLock> FolderLock::of(const fs::path& file, const std::string& work) {
  struct Known {
    std::mutex mutex;
    std::map<fs::path, std::weak_ptr<FolderLock>> locks;
  };
  const fs::path resolved = fs::canonical(file.parent_path()) / file.filename();
  auto& [mutex, locks] = process_wide<Known>();
  const std::lock_guard guard(mutex);
  std::erase_if(locks, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<FolderLock> lock = locks[resolved].lock();
  if (!lock) locks[resolved] = lock = make_for_this_process<FolderLock>(file, work);
  return lock;
}

FolderLock::FolderLock(fs::path file, std::string work)
    : name_(std::move(file)), work_(std::move(work)), signature_(signature_of(getpid())) {}

FolderLock::~FolderLock() {
  try {
    if (is_still_held()) unlink(name_.c_str());
  } catch (const Error&) {
    // Ignored, because a leftover lock file does not block any job.
  }
  close_file();
}

void FolderLock::close_file() {
  const auto lock = lock_against_fork();
  if (file_) locked_descriptors->erase(file_.get());
  file_ = {};
}

void FolderLock::fail_for(const std::string& holder) const {
  const std::string who = holder.substr(0, holder.find('\n'));
  throw Error(ErrorKind::unavailable,
              fmt::format("another job{} {} in {}; end one of the two, or use "
                          "another folder. The ranks of one MPI job must pass their communicator",
                          who.empty() ? "" : fmt::format(", process {},", in_quotes(who)), work_,
                          name_.parent_path().string()),
              EBUSY);
}

bool FolderLock::is_still_held() {
  if (!file_) return false;
  if (signed_.is_still_that_of(name_)) return true;
  const std::string holder = holder_in(name_);
  if (holder == signature_) return true;
  // If there is no holder, the user has emptied the folder.
  successor_ = holder;
  close_file();
  return false;
}

void FolderLock::require_not_lost() {
  const std::lock_guard guard(mutex_);
  if (!is_still_held() && !successor_.empty()) fail_for(successor_);
}

bool FolderLock::try_to_lock() {
  Descriptor file = Descriptor::open(name_, O_RDWR | O_CREAT | O_NOFOLLOW, DEFFILEMODE);
  if (!file) fail_system(ErrorKind::io, errno, "cannot create {}", name_.string());
  // After a kill, any other user who may write to the folder must be able to take the lock.
  fchmod(file.get(), DEFFILEMODE);
  struct flock whole {};
  whole.l_type = F_WRLCK;
  if (fcntl(file.get(), F_OFD_SETLK, &whole) != 0) {
    const bool is_taken = errno == EAGAIN || errno == EACCES;
    const std::string holder = holder_in(name_);
    if (is_taken || (holder != signature_ && runs_on_this_machine(holder))) fail_for(holder);
  }
  // The previous holder may have removed the file meanwhile.
  if (!has_the_name(file, name_)) return false;
  const auto lock = lock_against_fork();
  if (locked_descriptors == nullptr) locked_descriptors = new std::set<int>;
  locked_descriptors->insert(file.get());
  file_ = std::move(file);
  return true;
}

void FolderLock::hold(const std::function<void()>& on_taking) {
  constexpr int max_tries = 100;
  const std::lock_guard guard(mutex_);
  if (is_still_held()) return;
  if (!successor_.empty()) fail_for(successor_);
  for (int tries = 1; !try_to_lock(); ++tries) {
    if (tries == max_tries) fail_for("");
  }
  try {
    // This runs first, since it may free the disk space that the signature needs.
    on_taking();
    move_by_calls(
        file_.get(), name_,
        {Direction::write, reinterpret_cast<std::byte*>(signature_.data()), signature_.size(), 0});
    if (ftruncate(file_.get(), std::ssize(signature_)) != 0 || fdatasync(file_.get()) != 0)
      fail_system(ErrorKind::io, errno, "cannot write {}", name_.string());
    signed_ = FileVersion::for_new_file(signature_.size());
    signed_.stamp(file_.get());
  } catch (...) {
    unlink(name_.c_str());
    close_file();
    throw;
  }
}

}  // namespace sluice::detail
