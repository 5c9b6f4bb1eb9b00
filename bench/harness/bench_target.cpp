#include "harness/bench_target.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <limits>

#include <sluice/transfer.hpp>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "harness/inspector.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "harness/size_text.hpp"
#include "storage/open_target.hpp"
#include "storage/storage_state.hpp"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;

/// Far larger than any CPU's caches.
constexpr std::uint64_t default_file_size = 2 * detail::gib;

std::uint64_t scratch_size(const std::string& directory, std::optional<std::uint64_t> file_size,
                           std::uint64_t largest_request, ScratchFileCounts counts) {
  const std::uint64_t available = fs::space(directory).available;
  // A container's memory limit counts the page cache, which has to hold a warm file.
  const std::uint64_t room =
      std::min(available, detail::container_limits().memory_bytes.value_or(available));
  const std::uint64_t half = detail::round_down(room / 2 / counts.ranks, detail::mib);
  const std::uint64_t size = detail::divide_up(
      file_size.value_or(
          std::max({std::min(default_file_size, half), largest_request, detail::mib})),
      counts.members);
  if (size <= available) return size;
  detail::fail_system(ErrorKind::io, ENOSPC,
                      "a scratch file of {} does not fit the {} bytes free in {}", size_text(size),
                      available, directory);
}

}  // namespace

BenchTarget::BenchTarget(std::string given, std::optional<std::uint64_t> file_size,
                         std::uint64_t largest_request, ScratchFileCounts counts)
    : given_(std::move(given)), parsed_(given_), name_(parsed_.file) {
  if (parsed_.kind == detail::TargetName::Kind::nvme) name_ = drive_.emplace(given_).name();
  std::error_code reported_by_open;
  if (!fs::is_directory(parsed_.file, reported_by_open)) {
    size_ = open(Mode::read).size();
    return;
  }
  scratch_.emplace(fs::path(parsed_.file) / fmt::format("sluice-scratch-{}", getpid()),
                   Mode::replace);
  // Discard it at once: on some file systems the file has a hidden name, which a kill would leave
  // behind.
  scratch_->discard();
  name_ = fmt::format("/proc/self/fd/{}", scratch_->state()->file->fd());
  size_ = scratch_size(parsed_.file, file_size, largest_request, counts);
}

BenchTarget::BenchTarget(std::vector<BenchTarget> members, std::uint64_t stripe)
    : given_("the targets together"),
      parsed_(given_),
      members_(std::move(members)),
      stripe_(stripe) {
  has_page_cache_ = members_.front().has_page_cache_;
  for (const BenchTarget& member : members_) {
    if (member.has_page_cache_ == has_page_cache_) continue;
    detail::fail(
        ErrorKind::unavailable,
        "only one of {} and {} has a page cache, so together they are neither warm nor cold",
        members_.front().given_, member.given_);
  }
  const std::uint64_t held = open(Mode::read).size();
  std::uint64_t smallest = std::numeric_limits<std::uint64_t>::max();
  bool has_scratch = false;
  for (BenchTarget& member : members_) {
    is_controller_ |= member.is_controller_;
    has_scratch |= member.is_scratch();
    if (member.is_scratch()) member.size_ = detail::round_up(member.size_, stripe);
    // With less than one stripe here, the later members would be credited with bytes that they
    // never moved.
    if (member.size_ < stripe) {
      detail::fail(ErrorKind::invalid_argument,
                   "{} holds {} bytes, which is less than a stripe of {}", member.given_,
                   member.size_, size_text(stripe));
    }
    smallest = std::min(smallest, member.size_);
  }
  size_ = has_scratch ? detail::round_down(smallest, stripe) * members_.size() : held;
}

void BenchTarget::keep_part(unsigned index, unsigned parts) {
  // No two ranks share a page, nor, if there is room, a stripe of a parallel file system.
  const std::uint64_t even = size_ / parts;
  size_ = detail::round_down(even, even >= detail::mib ? detail::mib : detail::page_size());
  part_offset_ = index * size_;
}

std::string BenchTarget::name_to_open() const {
  if (parsed_.kind != detail::TargetName::Kind::emulated) return name_;
  return given_.substr(0, given_.size() - parsed_.file.size()) + name_;
}

Storage BenchTarget::open(Mode mode) const try {
  std::vector<std::string> names;
  for (const BenchTarget& member : members_) names.push_back(member.name_to_open());
  Storage whole = names.empty()
                      ? Storage(name_to_open(), mode)
                      : detail::open_striped(names, stripe_, mode, detail::Labels::ignored);
  if (!part_offset_) return whole;
  // The slice is a Storage of its own, so that no suite can reach another rank's slice.
  const detail::Volume& volume = whole.state()->volume;
  detail::Layout layout = volume.layout();
  layout.slice = {*part_offset_, size_};
  return detail::storage_of(volume.drives(), mode, layout);
} catch (const Error& error) {
  throw in_users_terms(error);
}

void BenchTarget::fill_scratch(std::uint64_t seed) const try {
  // Each member gets different bytes. Otherwise a stripe from the wrong member would pass the
  // check.
  for (const BenchTarget& member : members_) member.fill_scratch(seed += std::uint64_t{1} << 48);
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
} catch (const Error& error) {
  throw in_users_terms(error);
}

std::uint64_t BenchTarget::walk(std::uint64_t bytes, std::uint64_t step) {
  std::uint64_t start = detail::round_up(walked_, step);
  if (start + bytes > size_) start = 0;
  walked_ = start + bytes;
  return start;
}

std::string BenchTarget::in_users_terms(std::string message) const {
  for (const BenchTarget& member : members_) message = member.in_users_terms(std::move(message));
  if (!scratch_) return message;
  for (const std::string& own_name : {name_, scratch_->name()}) {
    const std::size_t at = message.find(own_name);
    // /proc/self/fd/1 must not match the start of /proc/self/fd/12.
    if (at != std::string::npos && std::isdigit(message[at + own_name.size()]) == 0)
      message.replace(at, own_name.size(), "the scratch file in " + parsed_.file);
  }
  return message;
}

Error BenchTarget::in_users_terms(const Error& error) const {
  return {error.kind(), in_users_terms(error.what()), error.system_error(), error.nvme_status()};
}

}  // namespace sluice::bench
