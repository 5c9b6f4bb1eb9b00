#include "harness/page_cache.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "io/storage_state.hpp"

namespace sluice::bench {
namespace {

detail::File& file_of(const Storage& storage) {
  return storage.state()->require_file("a page cache");
}

bool may_see_residency(const Storage& storage) {
  struct stat status {};
  return (fstat(file_of(storage).fd(), &status) == 0 && status.st_uid == geteuid()) ||
         faccessat(AT_FDCWD, storage.name().c_str(), W_OK, AT_EACCESS) == 0;
}

}  // namespace

std::optional<double> cached_fraction(const Storage& storage, detail::Extent range) {
  if (!may_see_residency(storage)) return std::nullopt;
  const auto pages = detail::Pages::of_file(file_of(storage).fd(), range, storage.name());
  std::vector<unsigned char> states(pages.page_bytes() / detail::page_size());
  if (mincore(pages.first_page(), pages.page_bytes(), states.data()) != 0) return std::nullopt;
  const auto cached =
      std::count_if(states.begin(), states.end(), [](unsigned char state) { return state & 1U; });
  return static_cast<double>(cached) / static_cast<double>(states.size());
}

void load_into_cache(const Storage& storage, detail::Extent range) {
  if (cached_fraction(storage, range) == 1.0) return;
  // In order on one thread, so that read-ahead builds large folios, as it does for any program.
  std::vector<std::byte> sink(std::min<std::size_t>(range.size, 4 * detail::mib));
  for (std::uint64_t at = range.offset; at < range.end(); at += sink.size()) {
    file_of(storage).move(
        {Direction::read, sink.data(), std::min(sink.size(), range.end() - at), at});
  }
}

void evict_from_cache(const Storage& storage) {
  // Dirty pages would stay.
  fdatasync(file_of(storage).fd());
  posix_fadvise(file_of(storage).fd(), 0, 0, POSIX_FADV_DONTNEED);
}

std::uint64_t storage_read_bytes() {
  constexpr std::uint64_t sector = 512;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_inblock) * sector;
}

}  // namespace sluice::bench
