#include "harness/page_cache.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include "io/storage_state.hpp"

namespace sluice::bench {
namespace {

detail::File& file_of(const Storage& storage) { return *storage.state()->target->cached_file(); }

bool may_see_residency(const Storage& storage) {
  struct stat status {};
  return (fstat(file_of(storage).fd(), &status) == 0 && status.st_uid == geteuid()) ||
         faccessat(AT_FDCWD, file_of(storage).name().c_str(), W_OK, AT_EACCESS) == 0;
}

}  // namespace

bool has_page_cache(const Storage& storage) {
  return storage.state()->target->cached_file() != nullptr;
}

std::optional<double> cached_fraction(const Storage& storage, detail::Extent range) {
  if (!has_page_cache(storage) || !may_see_residency(storage)) return std::nullopt;
  const auto pages = detail::Pages::of_file(file_of(storage).fd(), range, storage.name());
  return pages.resident_fraction({0, range.size});
}

void load_into_cache(const Storage& storage, detail::Extent range) {
  if (cached_fraction(storage, range) != 1.0) file_of(storage).read_and_discard(range);
}

void evict_from_cache(const Storage& storage) {
  if (!has_page_cache(storage)) return;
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
