#include "memory/pages.hpp"

#include <linux/mman.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

std::byte* map_file(void* place, std::size_t size, int access, int flags, int fd,
                    std::uint64_t offset, const std::string& name) {
  void* mapping = mmap(place, size, access, flags, fd, static_cast<off_t>(offset));
  if (mapping != MAP_FAILED) return static_cast<std::byte*>(mapping);
  const int code = errno;
  fail_system(code == ENOMEM ? ErrorKind::out_of_memory : ErrorKind::unavailable, code,
              "cannot map {}{}", name,
              code == ENOMEM ? " (is 'ulimit -v', or vm.max_map_count, reached?)" : "");
}

}  // namespace

Pages Pages::anonymous(std::size_t size, int node) {
  const std::size_t alignment = size >= huge_page_size ? huge_page_size : page_size();
  const std::size_t mapped = std::max(size, size + alignment);
  void* mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    fail_system(ErrorKind::out_of_memory, errno, "cannot allocate {} bytes of host memory", size);
  }
  if (alignment == huge_page_size) madvise(mapping, mapped, MADV_HUGEPAGE);
  prefer_node(mapping, mapped, node);
  return {mapping, mapped, align_up(static_cast<std::byte*>(mapping), alignment), size};
}

Pages Pages::copy_of_page(int fd, std::uint64_t offset, const std::string& name) {
  std::byte* mapping =
      map_file(nullptr, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, offset, name);
  // Without this, the first fault would read far ahead.
  madvise(mapping, page_size(), MADV_RANDOM);
  return {mapping, page_size(), mapping, page_size()};
}

Pages Pages::of_files(std::span<const FilePart> parts, const std::string& name) {
  const auto map = [&](void* place, std::size_t size, int fd, std::uint64_t offset) {
    return map_file(place, size, PROT_READ, MAP_SHARED | (place != nullptr ? MAP_FIXED : 0), fd,
                    offset, name);
  };
  std::size_t size = 0;
  for (const FilePart& part : parts) size += part.range.size;
  // Mapping the first file reserves the whole address range. The other parts are mapped over it.
  const FilePart& first = parts.front();
  const std::size_t lead = first.range.offset % page_size();
  std::byte* mapping = map(nullptr, lead + size, first.fd, first.range.offset - lead);
  Pages pages(mapping, lead + size, mapping + lead, size);
  std::byte* place = pages.data() + first.range.size;
  for (const FilePart& part : parts.subspan(1))
    place = map(place, part.range.size, part.fd, part.range.offset) + part.range.size;
  return pages;
}

Pages Pages::of_device(int fd, Extent range, const std::string& name) {
  void* mapping = mmap(nullptr, range.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                       static_cast<off_t>(range.offset));
  if (mapping == MAP_FAILED) fail_system(ErrorKind::io, errno, "cannot map {}", name);
  Pages pages(mapping, range.size, static_cast<std::byte*>(mapping), range.size);
  pages.owner_.emplace();
  return pages;
}

Pages::Pages(Pages&& other) noexcept
    : Pages(std::exchange(other.mapping_, nullptr), other.mapped_, other.data_, other.size_) {
  owner_ = other.owner_;
}

Pages::~Pages() {
  if (mapping_ != nullptr && (!owner_ || owner_->is_this_process())) munmap(mapping_, mapped_);
}

void Pages::keep_from_children() {
  if (madvise(mapping_, mapped_, MADV_DONTFORK) == 0) owner_.emplace();
}

void Pages::expect_random_loads() const { madvise(mapping_, mapped_, MADV_RANDOM); }

void Pages::touch(Extent part) const {
  for (std::size_t at = part.offset; at < part.end(); at += page_size()) data_[at] = std::byte{0};
}

double Pages::resident_fraction(Extent part) const {
  std::byte* begin = data_ + part.offset;
  const std::size_t lead = address_of(begin) % page_size();
  std::vector<unsigned char> states(divide_up(lead + part.size, page_size()));
  mincore(begin - lead, lead + part.size, states.data());
  const auto resident =
      std::count_if(states.begin(), states.end(), [](unsigned char state) { return state & 1U; });
  return static_cast<double>(resident) / static_cast<double>(states.size());
}

bool Pages::populate(Extent part) const {
  std::byte* begin = data_ + part.offset;
  const std::size_t lead = address_of(begin) % page_size();
  // Linux before 5.14 returns EINVAL, and faults the pages in as they are touched.
  return madvise(begin - lead, lead + part.size, MADV_POPULATE_READ) == 0 || errno != EFAULT;
}

}  // namespace sluice::detail
