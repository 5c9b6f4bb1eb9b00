#include "storage/cached_bytes.hpp"

#include <algorithm>
#include <vector>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

/// Each stripe needs a mapping of its own. By default, Linux allows a process twice this many.
constexpr std::size_t most_mapped_stripes = 32768;

/// Combines `stamp_of(file, share)` over all files that store a part of `range`.
template <class StampOf>
Stamp joint_stamp(Volume& volume, Extent range, const StampOf& stamp_of) {
  // Fast path, which saves small reads of a single file an allocation.
  if (File* file = volume.cached_file()) return stamp_of(*file, range);
  Stamp joint;
  if (volume.sole_drive() != nullptr) return joint;
  for (const Share& share : volume.shares(range)) {
    File* file = share.drive->cached_file();
    if (file != nullptr && share.range.size > 0) joint = joint.with(stamp_of(*file, share.range));
  }
  return joint;
}

}  // namespace

bool has_page_cache(Volume& volume) {
  const std::vector<Share> shares = volume.shares({});
  return std::all_of(shares.begin(), shares.end(),
                     [](const Share& share) { return share.drive->cached_file() != nullptr; });
}

bool may_map_old_copy(const Volume& volume) {
  return std::ranges::any_of(volume.drives(), [](const std::shared_ptr<Drive>& drive) {
    const File* file = drive->cached_file();
    return file != nullptr && file->file_system().may_map_old_copy();
  });
}

void move_bypassing_emulation(Volume& volume, Command command) {
  while (command.size > 0) {
    const Share share = volume.first_share({command.offset, command.size});
    File* file = share.drive->cached_file();
    (file != nullptr ? static_cast<Drive&>(*file) : *share.drive).move(share.take_from(command));
  }
}

Pages map_range(Volume& volume, Extent range) {
  if (!volume.layout().has_stripes_of(page_size())) {
    fail(ErrorKind::unavailable, "cannot map {}: its stripes are not whole pages of {} bytes",
         volume.name(), page_size());
  }
  // If overlayfs has copied a file up, only a new descriptor maps the copy.
  std::vector<Descriptor> reopened;
  if (may_map_old_copy(volume)) {
    for (const auto& drive : volume.drives())
      reopened.push_back(drive->cached_file()->reopen(false));
  }
  std::vector<Pages::FilePart> parts;
  for (Extent rest = range; rest.size > 0;) {
    if (parts.size() == most_mapped_stripes) {
      fail(ErrorKind::unavailable, "cannot map more than {} stripes of {}; use a larger stripe",
           most_mapped_stripes, volume.name());
    }
    const Share share = volume.first_share(rest);
    parts.push_back(
        {reopened.empty() ? share.drive->cached_file()->fd() : reopened[share.index].get(),
         share.range});
    rest = {rest.offset + share.range.size, rest.size - share.range.size};
  }
  return Pages::of_files(parts, volume.name());
}

void fault_in(Volume& volume, const Pages& pages, Extent part, std::uint64_t offset) {
  // Read uncached pages first. Linux 6.1 retries forever to populate a page with a media error,
  // whereas a plain read fails.
  const Extent range{offset, part.size};
  const bool is_counted = std::ranges::all_of(volume.shares(range), [](const Share& share) {
    return share.range.size == 0 ||
           share.drive->cached_file()->file_system().counts_as_cached(share.range);
  });
  if (!is_counted && pages.resident_fraction(part) < 1) read_and_discard(volume, range);
  if (!pages.populate(part)) fail_command(volume.name(), {.offset = offset}, EIO);
}

void read_and_discard(Volume& volume, Extent range) {
  std::vector<std::byte> sink(std::min<std::size_t>(range.size, mib));
  for (std::uint64_t at = range.offset; at < range.end(); at += sink.size()) {
    move_bypassing_emulation(
        volume, {Direction::read, sink.data(), std::min(sink.size(), range.end() - at), at});
  }
}

bool seems_cached(const Volume& volume, std::uint64_t offset) {
  const Share share = volume.first_share({offset, 1});
  return share.drive->cached_file()->file_system().seems_cached(share.range.offset);
}

CacheResidency sample_cache_residency(
    const Volume& volume, std::uint64_t size,
    const std::function<std::uint64_t(std::uint64_t)>& offset_of) {
  // A buffered read of uncached bytes is only a little slower than O_DIRECT, and a read of cached
  // bytes is many times faster. So the page cache wins unless three quarters are uncached.
  constexpr unsigned samples = 16;
  constexpr unsigned hits_that_decide = samples / 4 + 1;
  // A miss makes Linux fetch the sampled page, so each sample uses a different page.
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  static std::atomic<std::uint64_t> samples_taken = 0;
  const std::uint64_t first = samples_taken.fetch_add(samples, std::memory_order_relaxed);
  const std::uint64_t stride = size / samples;
  unsigned hits = 0;
  for (unsigned i = 0; i < samples && size > 0; ++i) {
    const std::uint64_t shift =
        ((first + i) * golden_ratio >> 16) % std::max<std::uint64_t>(stride, 1);
    // The order of the samples spreads the first few over the whole range.
    if (seems_cached(volume, offset_of(i * 7 % samples * stride + shift)) &&
        ++hits == hits_that_decide)
      return hits == i + 1 ? CacheResidency::warm : CacheResidency::mixed;
  }
  return CacheResidency::cold;
}

Stamp last_stamp(Volume& volume, Extent range) {
  return joint_stamp(volume, range, [](const File& file, Extent) { return file.last_stamp(); });
}

Stamp stamp_after_read(Volume& volume, Extent range, File::StatMode how, bool was_mapped) {
  return joint_stamp(volume, range, [&](File& file, Extent share) {
    if (file.is_block_device()) return Stamp{};
    if (was_mapped) file.await_truncation();
    const File::Status seen = file.query_status(how);
    if (seen.size >= share.end()) return seen.stamp;
    require_inside(file, share);
    fail(ErrorKind::io, "{} was truncated while it was being read", file.name());
  });
}

}  // namespace sluice::detail
