#include "trace/trace_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <tuple>

#include <sluice/trace.hpp>

#include "base/fail.hpp"
#include "base/process.hpp"

namespace sluice {
namespace detail {
namespace {

constexpr std::string_view trace_opening =
    R"("ph":"M","name":"process_name","args":{"name":"sluice","sluice_trace":1})";
constexpr std::string_view closing = "]\n";
/// Larger than any thread id.
constexpr int first_track = 10'000'000;

/// The name is made absolute, since the program may change its working directory before its first
/// request. The string is never freed.
const std::string* const trace_name = []() noexcept -> const std::string* {
  const char* given = secure_getenv("SLUICE_TRACE");
  if (given == nullptr || *given == '\0') return nullptr;
  std::error_code no_folder;
  const std::filesystem::path name = std::filesystem::absolute(given, no_folder);
  return new (std::nothrow) std::string(no_folder ? given : name.string());
}();

const auto program_start = std::chrono::system_clock::now();

bool was_written_since_start(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) +
             std::chrono::nanoseconds(status.st_mtim.tv_nsec) >
         program_start.time_since_epoch();
}

bool has_bytes_at(const Descriptor& file, std::uint64_t offset, std::string_view bytes) {
  std::string found(bytes.size(), '\0');
  return pread(file.get(), found.data(), found.size(), static_cast<off_t>(offset)) ==
             std::ssize(found) &&
         found == bytes;
}

/// Linux ends a process with SIGXFSZ if it writes past its limit.
void require_size_allowed(std::uint64_t size) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
    fail(ErrorKind::io, "the trace would pass the {} bytes that 'ulimit -f' allows",
         limit.rlim_cur);
}

/// Prints without raising SIGXFSZ or SIGPIPE. Standard error may itself be a file at its size
/// limit, or a pipe that nobody reads.
void report_without_signals(const char* reason) noexcept {
  sigset_t fatal;
  sigset_t usual;
  sigset_t pending;
  sigemptyset(&fatal);
  sigpending(&pending);
  for (const int number : {SIGXFSZ, SIGPIPE}) {
    if (sigismember(&pending, number) == 0) sigaddset(&fatal, number);
  }
  pthread_sigmask(SIG_BLOCK, &fatal, &usual);
  print_warning(std::string("SLUICE_TRACE records nothing more: ") + reason);
  for (const timespec no_wait{}; sigtimedwait(&fatal, nullptr, &no_wait) > 0;) {
  }
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
}

/// Returns `trace.4711.json`, then `trace.4711-2.json`, and so on. Ranks on different machines can
/// have the same process id.
std::string per_process_name(int attempt) {
  std::filesystem::path name(*trace_name);
  return name.replace_extension(fmt::format("{}{}{}", getpid(),
                                            attempt > 1 ? fmt::format("-{}", attempt) : "",
                                            name.extension().string()));
}

bool rename_without_replacing(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS does not support RENAME_NOREPLACE.
  if (link(from.c_str(), to.c_str()) != 0) return false;
  unlink(from.c_str());
  return true;
}

/// A dangling symbolic link also counts as taken.
bool is_taken(const std::string& name) {
  struct stat status {};
  return lstat(name.c_str(), &status) == 0;
}

}  // namespace

TraceFile& TraceFile::of_this_process() { return process_wide<TraceFile>(); }
const std::string* TraceFile::name() { return trace_name; }

void TraceFile::open() {
  first_line_ = line_of('[', trace_opening);
  require_size_allowed(first_line_.size() + closing.size());
  const bool is_forked = process_generation != 0;
  const bool is_first = !is_forked && !is_taken(*trace_name);
  if (!is_forked && !is_first && replace_earlier_trace(*trace_name)) return;
  for (int attempt = 1;; ++attempt) {
    const std::string own = per_process_name(attempt);
    if (create(own)) break;
    // An empty file may be one that a rank with the same id has just created.
    std::error_code no_file;
    if (!is_first && std::filesystem::file_size(own, no_file) != 0 && replace_earlier_trace(own))
      return;
  }
  // The trace gets the shared name only after it has its first line and its lock. Otherwise, ranks
  // that start together could not tell an empty trace from an empty file of the program's.
  if (is_first && rename_without_replacing(file_name_, *trace_name)) file_name_ = *trace_name;
}

bool TraceFile::create(const std::string& name) {
  file_ = Descriptor::open(name, O_RDWR | O_CREAT | O_EXCL, DEFFILEMODE);
  if (!file_ && errno == EEXIST) return false;
  if (!file_) fail_system(ErrorKind::io, errno, "cannot open {}", *trace_name);
  file_name_ = name;
  // If locking fails, the file's mtime still tells other processes that the trace is in use.
  flock(file_.get(), LOCK_EX | LOCK_NB);
  try {
    write_line(first_line_);
  } catch (const Error&) {
    unlink(name.c_str());
    throw;
  }
  return true;
}

bool TraceFile::replace_earlier_trace(const std::string& name) {
  const std::string signature = fmt::format(R"([{{{},"pid":)", trace_opening);
  Descriptor file;
  // Open only a regular file, since opening a device can have side effects.
  if (std::error_code no_file; std::filesystem::is_regular_file(name, no_file)) {
    file = Descriptor::open(name, O_RDWR | O_NONBLOCK);
    if (!file) fail_system(ErrorKind::io, errno, "cannot open {}", name);
  }
  if (!file || !has_bytes_at(file, 0, signature))
    fail(ErrorKind::invalid_argument, "{} exists and is not an earlier trace", name);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || was_written_since_start(status)) return false;
  // Keep the signature, so that other ranks recognize the file as a trace at every moment.
  if (ftruncate(file.get(), std::ssize(signature)) != 0)
    fail_system(ErrorKind::io, errno, "cannot empty {}", name);
  file_ = std::move(file);
  file_name_ = name;
  write_line(first_line_);
  return true;
}

/// Checks that nothing else has written to the trace file, replaced it or removed it.
bool TraceFile::is_untouched() const {
  // Avoid fstat, which would make NFS send each event to the server.
  struct statx status {};
  return statx(file_.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK | STATX_SIZE,
               &status) == 0 &&
         status.stx_nlink > 0 && status.stx_size == end_ + closing.size() &&
         has_bytes_at(file_, 0, first_line_) && has_bytes_at(file_, end_, closing);
}

std::string TraceFile::line_of(char lead, std::string_view event) const {
  return fmt::format("{}{{{},\"pid\":{}}}\n", lead, event, process_);
}

void TraceFile::write_line(const std::string& line) {
  const std::string text = line + std::string(closing);
  require_size_allowed(end_ + text.size());
  for (std::size_t done = 0; done < text.size();) {
    const ssize_t written =
        pwrite(file_.get(), &text[done], text.size() - done, static_cast<off_t>(end_ + done));
    if (const int code = errno; written < 0 && code != EINTR) {
      // A full disk may have accepted a part of the line. Removing that part makes the trace valid
      // JSON.
      if (end_ > 0 && ftruncate(file_.get(), static_cast<off_t>(end_ + closing.size())) == 0)
        std::ignore = pwrite(file_.get(), closing.data(), closing.size(), static_cast<off_t>(end_));
      fail_system(ErrorKind::io, code, "cannot write {}", file_name_);
    }
    done += static_cast<std::size_t>(std::max<ssize_t>(written, 0));
  }
  end_ += line.size();
}

void TraceFile::stop(const char* reason) noexcept {
  has_stopped_ = true;
  file_ = {};
  report_without_signals(reason);
}

void TraceFile::append(std::string_view event) noexcept {
  const std::lock_guard lock(mutex_);
  if (has_stopped_) return;
  try {
    if (!file_) open();
    if (!is_untouched())
      fail(ErrorKind::io, "{} has been written to, replaced or removed", file_name_);
    write_line(line_of(',', event));
  } catch (const std::exception& error) {
    stop(error.what());
  }
}

void TraceFile::yield_to(const std::string& target, Mode mode) {
  const std::lock_guard lock(mutex_);
  std::error_code no_file;
  const std::string trace = file_name_.empty() ? *trace_name : file_name_;
  if (has_stopped_ || !std::filesystem::equivalent(target, trace, no_file)) return;
  std::string reason = fmt::format("the program opens {} itself", target);
  if (mode == Mode::create && file_ && is_untouched()) {
    const std::string real_name = std::filesystem::canonical(trace, no_file);
    int attempt = 1;
    while (is_taken(per_process_name(attempt))) ++attempt;
    if (rename_without_replacing(real_name, per_process_name(attempt)))
      reason += ", and the trace is now " + per_process_name(attempt);
  }
  stop(reason.c_str());
}

int TraceFile::take_track() {
  std::unique_lock lock(mutex_);
  if (!free_tracks_.empty()) return free_tracks_.extract(free_tracks_.begin()).value();
  const int number = tracks_++;
  lock.unlock();
  append(fmt::format(R"("ph":"M","name":"thread_name","tid":{},"args":{{"name":"background {}"}})",
                     first_track + number, number));
  return first_track + number;
}

void TraceFile::release_track(int track) {
  const std::lock_guard lock(mutex_);
  free_tracks_.insert(track);
}

}  // namespace detail

bool is_tracing() noexcept { return detail::trace_name != nullptr; }

}  // namespace sluice
