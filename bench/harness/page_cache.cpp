#include "harness/page_cache.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/fail.hpp"
#include "memory/fault_guard.hpp"
#include "storage/cached_bytes.hpp"
#include "storage/storage_state.hpp"

namespace sluice::bench {
namespace {

detail::Volume& volume_of(const Storage& storage) { return storage.state()->volume; }

bool may_see_residency(const detail::File& file) {
  struct stat status {};
  return (fstat(file.fd(), &status) == 0 && status.st_uid == geteuid()) ||
         faccessat(AT_FDCWD, file.name().c_str(), W_OK, AT_EACCESS) == 0;
}

/// Touches the pages of `range` in order, which waits for each page that is in flight. It stops at
/// the first page that it has to fetch itself, as `storage_read_bytes` shows: the read-ahead ends
/// there.
void load_until_one_is_fetched(detail::File& file, detail::Extent range) {
  const detail::Pages pages = detail::Pages::of_files({{{file.fd(), range}}}, file.name());
  pages.expect_random_loads();
  const detail::FaultGuard guard(pages);
  const std::uint64_t before = storage_read_bytes();
  for (std::size_t at = 0; at < range.size && storage_read_bytes() == before;
       at += detail::page_size()) {
    (void)*static_cast<const volatile std::byte*>(pages.data() + at);
  }
}

}  // namespace

bool has_page_cache(const Storage& storage) { return detail::has_page_cache(volume_of(storage)); }

std::optional<double> cached_fraction(const Storage& storage, detail::Extent range) {
  double cached_bytes = 0;
  for (const detail::Share& share : volume_of(storage).shares(range)) {
    detail::File* file = share.drive->cached_file();
    if (file == nullptr || !may_see_residency(*file)) return std::nullopt;
    if (share.range.size == 0) continue;
    const auto cannot_map = detail::unavailable_reason([&] {
      cached_bytes += static_cast<double>(share.range.size) *
                      detail::Pages::of_files({{{file->fd(), share.range}}}, file->name())
                          .resident_fraction({0, share.range.size});
    });
    if (cannot_map) return std::nullopt;
  }
  return cached_bytes / static_cast<double>(range.size);
}

void load_into_cache(const Storage& storage, detail::Extent range) {
  if (cached_fraction(storage, range) != 1.0) read_and_discard(volume_of(storage), range);
}

void await_read_ahead(const Storage& storage, std::uint64_t offset) {
  // Two read-ahead windows, of a size that only a large RAID set has.
  constexpr std::uint64_t furthest = 64 * detail::mib;
  if (offset >= storage.size() || !detail::FaultGuard::install()) return;
  const detail::Extent ahead{offset, std::min(furthest, storage.size() - offset)};
  // A page that is in flight does not count as cached.
  if (cached_fraction(storage, ahead) == 1.0) return;
  for (const detail::Share& share : volume_of(storage).shares(ahead)) {
    detail::File* file = share.drive->cached_file();
    if (file == nullptr || share.range.size == 0 || !file->file_system().suits_mappings()) continue;
    (void)detail::unavailable_reason([&] { load_until_one_is_fetched(*file, share.range); });
  }
}

void evict_from_cache(const Storage& storage) {
  // Linux does not evict pages that are mapped.
  detail::LookupMapping::release_all();
  for (const detail::Share& share : volume_of(storage).shares({})) {
    detail::File* file = share.drive->cached_file();
    if (file == nullptr) continue;
    // Dirty pages cannot be evicted, so flush them. For a writable file, a failed flush must be
    // reported.
    storage.mode() == Mode::read ? (void)fdatasync(file->fd()) : file->sync();
    posix_fadvise(file->fd(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

ReadCount read_count_of(const Storage& storage) {
  ReadCount weakest = ReadCount::exact;
  for (const detail::Share& share : volume_of(storage).shares({})) {
    if (const detail::File* file = share.drive->cached_file())
      weakest = std::max(weakest, file->file_system().read_count());
  }
  return weakest;
}

std::uint64_t storage_read_bytes() {
  constexpr std::uint64_t sector = 512;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_inblock) * sector;
}

}  // namespace sluice::bench
