#include "harness/bench_target.hpp"

#include <algorithm>
#include <filesystem>

#include <sluice/transfer.hpp>

#include "base/fail.hpp"
#include "harness/inspector.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "harness/size_text.hpp"
#include "io/storage_state.hpp"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;

/// Far beyond any CPU's caches.
constexpr std::uint64_t default_file_size = 2 * detail::gib;

std::uint64_t scratch_size(const std::string& directory, std::optional<std::uint64_t> file_size,
                           std::uint64_t largest_request) {
  const std::uint64_t available = fs::space(directory).available;
  const std::uint64_t half = detail::round_down(available / 2, detail::mib);
  const std::uint64_t size = file_size.value_or(
      std::max({std::min(default_file_size, half), largest_request, detail::mib}));
  if (size <= available) return size;
  detail::fail_system(ErrorKind::io, ENOSPC,
                      "a scratch file of {} does not fit the {} bytes free in {}", size_text(size),
                      available, directory);
}

}  // namespace

BenchTarget::BenchTarget(std::string given, std::optional<std::uint64_t> file_size,
                         std::uint64_t largest_request)
    : given_(std::move(given)), parsed_(given_), name_(parsed_.file) {
  if (parsed_.kind == detail::TargetName::Kind::nvme) name_ = drive_.emplace(given_).name();
  std::error_code reported_by_open;
  if (!fs::is_directory(parsed_.file, reported_by_open)) {
    size_ = open(Mode::read).size();
    return;
  }
  scratch_.emplace(fs::path(parsed_.file) / fmt::format("sluice-scratch-{}", getpid()),
                   Mode::replace);
  name_ = fmt::format("/proc/self/fd/{}", scratch_->state()->file->fd());
  size_ = scratch_size(parsed_.file, file_size, largest_request);
}

void BenchTarget::fill_scratch(std::uint64_t seed) const {
  if (!scratch_) return;
  say("writing a scratch file of {} in {}", size_text(size_), parsed_.file);
  const Buffer chunk(Space::host, std::min(size_, 64 * detail::mib));
  Inspector inspector(Space::host);
  for (std::uint64_t at = 0; at < size_; at += chunk.size()) {
    throw_if_interrupted();
    const Span part = chunk.span(0, std::min(chunk.size(), size_ - at));
    inspector.fill(part, random_content(seed + at));
    write(*scratch_, part, at, {.page_cache = PageCache::use});
  }
  scratch_->sync();
}

std::uint64_t BenchTarget::walk(std::uint64_t bytes, std::uint64_t step) {
  std::uint64_t start = detail::round_up(walked_, step);
  if (start + bytes > size_) start = 0;
  walked_ = start + bytes;
  return start;
}

std::string BenchTarget::in_users_terms(std::string message) const {
  const std::size_t at = scratch_ ? message.find(name_) : std::string::npos;
  if (at != std::string::npos)
    message.replace(at, name_.size(), "the scratch file in " + parsed_.file);
  return message;
}

}  // namespace sluice::bench
