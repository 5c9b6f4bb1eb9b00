#include "storage/lookup_mapping.hpp"

#include <set>
#include <vector>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "storage/cached_bytes.hpp"

namespace sluice::detail {
namespace {

struct LookupMappings {
  std::mutex mutex;
  std::set<LookupMapping*> in_use;
};

/// Returns the memory size, which limits the files that are mapped whole. Page tables take 1/512 of
/// the mapped size, and a larger file is never fully cached anyway.
std::uint64_t memory_bytes() {
  return container_limits().memory_bytes.value_or(
      static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size());
}

std::shared_ptr<const FileMapping> map_whole(Volume& volume) {
  const std::uint64_t size = volume.last_seen_size();
  if (size == 0 || size > memory_bytes()) return nullptr;
  try {
    auto mapping = std::make_shared<const FileMapping>(volume, Extent{0, size});
    mapping->pages.expect_random_loads();
    return mapping;
  } catch (const Error&) {
    // If there is no address space for the mapping, reads use `pread`.
    return nullptr;
  }
}

}  // namespace

std::shared_ptr<const FileMapping> map_for_lookups(Volume& volume) {
  const auto same = [](std::uint64_t offset) { return offset; };
  const bool is_warm =
      volume.traits().may_be_mapped &&
      sample_cache_residency(volume, volume.last_seen_size(), same) == CacheResidency::warm;
  return is_warm ? map_whole(volume) : nullptr;
}

LookupMapping::~LookupMapping() {
  auto& all = process_wide<LookupMappings>();
  const std::lock_guard lock(all.mutex);
  all.in_use.erase(this);
}

std::shared_ptr<const FileMapping> LookupMapping::around(Volume& volume, Extent range) {
  if (may_map_old_copy(volume)) return nullptr;
  const auto serves = [&](const std::shared_ptr<const FileMapping>& one) {
    return one && one->extent.contains(range) && one->is_intact(range);
  };
  auto& all = process_wide<LookupMappings>();
  // The old mapping is unmapped after the unlock.
  std::shared_ptr<const FileMapping> released;
  const std::lock_guard lock(all.mutex);
  if (!serves(mapping_)) {
    all.in_use.insert(this);
    released = std::exchange(mapping_, map_whole(volume));
  }
  return serves(mapping_) ? mapping_ : nullptr;
}

void LookupMapping::release_all() {
  auto& all = process_wide<LookupMappings>();
  std::vector<std::shared_ptr<const FileMapping>> released;
  const std::lock_guard lock(all.mutex);
  for (LookupMapping* kept : std::exchange(all.in_use, {}))
    released.push_back(std::move(kept->mapping_));
}

}  // namespace sluice::detail
