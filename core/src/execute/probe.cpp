#include "execute/probe.hpp"

#include "base/workers.hpp"
#include "execute/executors.hpp"
#include "storage/cached_bytes.hpp"

namespace sluice::detail {

unsigned Probe::cpus() { return default_threads(node_); }

bool Probe::are_cpus_busy() { return is_pool_saturated(); }

std::uint64_t Probe::bytes_to_follow() { return bytes_of_pending_tasks(); }

CacheResidency Probe::cache_residency() {
  if (!cache_residency_) {
    cache_residency_ =
        sample_cache_residency(storage_.volume, part_.size, [this](std::uint64_t position) {
          return transfer_.segments.ranges.first({part_.offset + position, 1}).offset;
        });
  }
  return *cache_residency_;
}

void Probe::require_vendor(bool uncached) {
  const DeviceScope scope(device_);
  if (const char* reason = uncached ? device_.runtime->vendor_io().why_it_may_use_cache() : nullptr)
    fail(ErrorKind::unavailable, "{}", reason);
  (void)vendor_files(storage_, device_, uncached);
}

bool Probe::vendor_may_bypass_cache() { return device_.runtime->vendor_io().may_bypass_cache(); }

bool Probe::find_mapping(const Runtime* runtime) {
  // Only ordinary transfers use a Registration, since its last user unpins it, which waits for the
  // device.
  if (transfer_.purpose != Purpose::ordinary || !has_any_registered_mapping() ||
      may_map_old_copy(storage_.volume))
    return false;
  const Extent range = transfer_.segments.covered(part_);
  auto found = storage_.own->mappings.find(range, [&](const FileMapping& held) {
    return held.is_intact(range) && (runtime == nullptr || held.runtime == runtime);
  });
  if (!found) return false;
  mapping_ = std::move(found);
  return true;
}

bool Probe::has_lookup_mapping() {
  mapping_ =
      storage_.own->lookup_mapping.around(storage_.volume, transfer_.segments.covered(part_));
  return mapping_ != nullptr;
}

bool Probe::is_guarded() {
  if (!is_guarded_) is_guarded_ = FaultGuard::install();
  return *is_guarded_;
}

const BufferRegistration* Probe::registered_buffer() {
  if (buffer_ || transfer_.purpose != Purpose::ordinary) return buffer_.get();
  const Places& places = transfer_.segments.places;
  buffer_ = storage_.registered_buffer({places.origin, places.reach, transfer_.space});
  // If Sluice does not own the registered memory, the address may have been freed and reused. A
  // registration gains little on a file, so there it is used only if the caller names a path.
  const bool is_needless = transfer_.options.path == Path::automatic && !drive.needs_mapping;
  if (buffer_ && !buffer_->is_owned && is_needless) buffer_.reset();
  return buffer_.get();
}

}  // namespace sluice::detail
