#include "device_io/watched_medium.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "storage/lookup_mapping.hpp"

namespace sluice::detail {

WatchedMedium::WatchedMedium(const std::shared_ptr<Volume>& volume,
                             std::shared_ptr<const FileMapping> held)
    : VolumeMedium(volume, volume->size()), held_(std::move(held)) {
  if (!held_) {
    held_ = map_for_lookups(*volume);
    largest_mapped_read = largest_lookup;
  }
  set_canaries();
}

void WatchedMedium::set_canaries() {
  watched_bytes_ =
      canaries_.emplace(volume(), Extent{0, size()}, Canaries::Kind::own).watched_before(size());
}

void WatchedMedium::start_watching() {
  if (canaries_->truncated_file() != nullptr) set_canaries();
  Mapping usable;
  if (held_ && held_->extent.offset < watched_bytes_) {
    const std::uint64_t start = held_->extent.offset;
    usable = {held_->pages.data(),
              {start, std::min(held_->extent.end(), watched_bytes_) - start},
              &held_->guard};
  }
  if (usable.extent.size != mapping.extent.size) mapping = usable;
}

void WatchedMedium::disable_mapping_if_unsafe() {
  is_mapping_disabled =
      mapping.data != nullptr && (!FaultGuard::is_installed() || may_map_old_copy(volume()));
}

void WatchedMedium::require_full_size() {
  for (const Share& share : volume().shares({0, size()})) {
    File* file = share.drive->cached_file();
    if (file == nullptr) continue;
    if (const std::uint64_t now = file->size(); now < share.range.end()) {
      fail(ErrorKind::out_of_range, "{} was truncated from {} to {} bytes while a kernel had it",
           file->name(), share.range.end(), now);
    }
  }
}

void WatchedMedium::require_untruncated() const {
  if (const File* file = canaries_->truncated_file()) {
    fail(ErrorKind::out_of_range, "{} was truncated, and has grown back, while a kernel had it",
         file->name());
  }
}

int WatchedMedium::read(std::byte* to, std::size_t size, std::uint64_t offset) {
  if (offset + size <= watched_bytes_) return VolumeMedium::read(to, size, offset);
  return errno_of([&] {
    const Command command{Direction::read, to, size, offset};
    move_bypassing_emulation(volume(), command);
    canaries_->fix_false_zeros(command, Device::current(Backend::host));
  });
}

int WatchedMedium::write(const std::byte* from, std::size_t size, std::uint64_t offset) {
  const int refusal = errno_of([&] {
    // If the file was truncated in its unwatched part, this write would regrow it with zeros
    // unnoticed.
    if (offset + size > watched_bytes_) require_full_size();
    volume().before_write({offset, size});
  });
  return refusal != 0 ? refusal : VolumeMedium::write(from, size, offset);
}

}  // namespace sluice::detail
