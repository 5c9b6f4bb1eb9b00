#include "memory/pages.hpp"

#include <linux/mman.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.hpp"

namespace sluice::detail {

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

Pages Pages::of_file(int fd, Extent range, const std::string& name) {
  const std::size_t lead = range.offset % page_size();
  const std::size_t mapped = lead + range.size;
  void* mapping =
      mmap(nullptr, mapped, PROT_READ, MAP_SHARED, fd, static_cast<off_t>(range.offset - lead));
  if (mapping == MAP_FAILED) {
    const int code = errno;
    fail_system(code == ENOMEM ? ErrorKind::out_of_memory : ErrorKind::unavailable, code,
                "cannot map {}", name);
  }
  return {mapping, mapped, static_cast<std::byte*>(mapping) + lead, range.size};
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
  if (mapping_ != nullptr && (!owner_ || owner_->is_here())) munmap(mapping_, mapped_);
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
  // Kernels before 5.14 answer EINVAL, and fault the pages in as they are touched.
  return madvise(begin - lead, lead + part.size, MADV_POPULATE_READ) == 0 || errno != EFAULT;
}

}  // namespace sluice::detail
