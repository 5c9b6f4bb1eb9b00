#include "trace/trace_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>

#include <sluice/trace.hpp>

#include "base/fail.hpp"
#include "base/process.hpp"

namespace sluice {
namespace detail {
namespace {

constexpr std::string_view trace_opening =
    R"("ph":"M","name":"process_name","args":{"name":"sluice","sluice_trace":1})";
/// Above any thread's number.
constexpr int first_track = 10'000'000;

/// Absolute, since the program may change its folder before its first request. It is never freed.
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

/// Empty if it is the trace of a process that runs, or ran, beside this one.
Descriptor claim_for_trace(const std::string& name) {
  Descriptor file = Descriptor::open(name, O_RDWR | O_CREAT | O_NONBLOCK, DEFFILEMODE);
  if (!file) fail_system(ErrorKind::io, errno, "cannot open {}", name);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return {};
  struct stat status {};
  std::array<char, 200> start{};
  const ssize_t got = pread(file.get(), start.data(), start.size() - 1, 0);
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (got != 0 && std::string_view(start.data()).find("\"sluice_trace\"") == std::string::npos))
    fail(ErrorKind::invalid_argument, "{} is neither empty nor an earlier trace", name);
  if (got != 0 && was_written_since_start(status)) return {};
  if (ftruncate(file.get(), 0) != 0) fail_system(ErrorKind::io, errno, "cannot empty {}", name);
  return file;
}

}  // namespace

TraceFile& TraceFile::of_this_process() { return process_wide<TraceFile>(); }
const std::string* TraceFile::name() { return trace_name; }

void TraceFile::open() {
  if (process_generation == 0) file_ = claim_for_trace(*trace_name);
  if (!file_) {
    std::filesystem::path own(*trace_name);
    own.replace_extension(fmt::format("{}{}", getpid(), own.extension().string()));
    file_ = claim_for_trace(own);
    if (!file_) fail(ErrorKind::io, "{} is the trace of another process", own.string());
  }
  write_line('[', trace_opening);
}

void TraceFile::write_line(char lead, std::string_view event) {
  constexpr std::string_view closing = "]\n";
  const std::string line = fmt::format("{}{{{},\"pid\":{}}}\n{}", lead, event, process_, closing);
  for (std::size_t done = 0; done < line.size();) {
    const ssize_t written =
        pwrite(file_.get(), &line[done], line.size() - done, static_cast<off_t>(end_ + done));
    if (written < 0 && errno != EINTR) fail_system(ErrorKind::io, errno, "cannot write it");
    done += static_cast<std::size_t>(std::max<ssize_t>(written, 0));
  }
  end_ += line.size() - closing.size();
}

void TraceFile::append(std::string_view event) noexcept {
  const std::lock_guard lock(mutex_);
  if (has_failed_) return;
  try {
    if (!file_) open();
    write_line(',', event);
  } catch (const std::exception& error) {
    has_failed_ = true;
    report_unseen(std::string("SLUICE_TRACE records nothing more: ") + error.what());
  }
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

void TraceFile::give_back(int track) {
  const std::lock_guard lock(mutex_);
  free_tracks_.insert(track);
}

}  // namespace detail

bool is_tracing() noexcept { return detail::trace_name != nullptr; }

}  // namespace sluice
