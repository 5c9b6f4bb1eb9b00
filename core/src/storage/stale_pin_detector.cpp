#include "storage/stale_pin_detector.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "base/descriptor.hpp"
#include "storage/cached_bytes.hpp"

namespace sluice::detail {
namespace {

/// The descriptor of /proc/self/pagemap, which has one word per page of the process.
struct PageTable {
  std::atomic<int> fd = -1;
};

/// The descriptor is never closed. If opening fails, the next call tries again.
int page_table() {
  std::atomic<int>& kept = process_wide<PageTable>().fd;
  if (kept >= 0) return kept;
  Descriptor opened = Descriptor::open("/proc/self/pagemap", O_RDONLY);
  if (int none = -1; opened && kept.compare_exchange_strong(none, opened.get()))
    (void)opened.release();
  return kept;
}

}  // namespace

StalePinDetector::StalePinDetector(Volume& volume, Extent range)
    : pages_(map_range(volume, range)) {
  fault_in(volume, pages_, {0, range.size}, range.offset);
  // Under memory pressure, Linux unmaps even pinned pages. They then appear to be dropped, which
  // costs speed. mlock prevents this, but must not use up a limit that the program may need.
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
    mlock(pages_.first_page(), pages_.page_bytes());
  // Linux before 5.14 lacks MADV_POPULATE_READ, but locking the mapping briefly also populates it.
  if (!has_all_pages({0, 1}) && mlock(pages_.first_page(), pages_.page_bytes()) == 0)
    munlock(pages_.first_page(), pages_.page_bytes());
}

bool StalePinDetector::has_all_pages(Extent part) const {
  constexpr std::uint64_t is_present = std::uint64_t{1} << 63;
  std::array<std::uint64_t, 2048> words;
  const Extent addresses = pages_around(pages_.data() + part.offset, part.size);
  const std::uint64_t end = addresses.end() / page_size();
  for (std::uint64_t page = addresses.offset / page_size(); page < end;) {
    const std::size_t wanted = std::min<std::uint64_t>(words.size(), end - page);
    const ssize_t got = pread(page_table(), words.data(), wanted * sizeof(std::uint64_t),
                              static_cast<off_t>(page * sizeof(std::uint64_t)));
    const std::size_t count = got > 0 ? static_cast<std::size_t>(got) / sizeof(std::uint64_t) : 0;
    if (count == 0 || !std::all_of(words.begin(), words.begin() + count,
                                   [](std::uint64_t word) { return (word & is_present) != 0; })) {
      has_ever_failed_ = true;
      return false;
    }
    page += count;
  }
  return true;
}

}  // namespace sluice::detail
