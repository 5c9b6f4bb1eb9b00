#include "support/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>

#include "formats/formats.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the thread sanitizer's
extern "C" [[gnu::weak]] void __tsan_ignore_thread_begin();
extern "C" [[gnu::weak]] void __tsan_ignore_thread_end();
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace sluice::test {
namespace {

/// Disables ThreadSanitizer while a test fills memory that no other thread knows of yet. The
/// sanitizer would otherwise spend longer on the fill than on the transfers under test.
class TsanIgnoreScope {
 public:
  TsanIgnoreScope() {
    if (__tsan_ignore_thread_begin != nullptr) __tsan_ignore_thread_begin();
  }
  TsanIgnoreScope(const TsanIgnoreScope&) = delete;
  TsanIgnoreScope& operator=(const TsanIgnoreScope&) = delete;
  ~TsanIgnoreScope() {
    if (__tsan_ignore_thread_end != nullptr) __tsan_ignore_thread_end();
  }
};

}  // namespace

__attribute__((no_sanitize("thread"))) Bytes random_bytes(std::size_t size, unsigned seed) {
  const TsanIgnoreScope tsan_ignored;
  Bytes bytes(size + sizeof(std::uint64_t), '\0');
  char* const first = bytes.data();
  std::uint64_t state = std::mt19937_64(seed)();
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    state = state * 6364136223846793005U + 1;
    const std::uint64_t word = state ^ (state >> 32);
    std::memcpy(first + at, &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

Bytes contents_of(const std::string& file) {
  const TsanIgnoreScope tsan_ignored;
  std::ifstream stream(file, std::ios::binary | std::ios::ate);
  Bytes bytes(static_cast<std::size_t>(stream.tellg()), '\0');
  stream.seekg(0).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

void put_file(const std::string& file, const Bytes& bytes) {
  std::ofstream(file, std::ios::binary)
      .write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
}

void evict(const std::string& file) {
  const int fd = open(file.c_str(), O_RDONLY);
  fdatasync(fd);
  posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
  close(fd);
}

std::size_t entries_in(const std::filesystem::path& directory) {
  return static_cast<std::size_t>(
      std::distance(std::filesystem::directory_iterator(directory), {}));
}

std::size_t own_threads() {
  std::size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name.starts_with("sluice-")) ++count;
  }
  return count;
}

std::optional<std::string> why_no_hdf5() {
  return detail::unavailable_reason(detail::require_hdf5);
}

std::string printed_by(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(action());
  return testing::internal::GetCapturedStderr();
}

testing::AssertionResult same_bytes(std::string_view found, std::string_view expected) {
  if (found == expected) return testing::AssertionSuccess();
  const auto wrong = std::mismatch(found.begin(), found.end(), expected.begin(), expected.end());
  return testing::AssertionFailure()
         << found.size() << " bytes, against " << expected.size() << " expected, first differ at "
         << wrong.first - found.begin();
}

testing::AssertionResult fails_with(ErrorKind kind, const std::string& words,
                                    const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string_view(error.what()).find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

Scratch::Scratch(const std::filesystem::path& parent) {
  std::string pattern = parent / "sluice-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  directory_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

std::string Scratch::file(const Bytes& bytes, const std::string& name) const {
  put_file(path(name), bytes);
  return path(name);
}

}  // namespace sluice::test
