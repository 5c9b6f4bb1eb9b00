#pragma once

#include <memory>
#include <optional>

#include "plan/facts.hpp"
#include "plan/transfer.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {

/// Implements the planner's `Facts` by querying the machine. It keeps the mappings and buffers that
/// it finds alive for the steps, even if another thread destroys their Registrations.
class Probe final : public Facts {
 public:
  Probe(StorageState& storage, const Transfer& transfer, Extent part, Device device, int node)
      : Facts(storage.volume.traits(), storage.volume.name()),
        storage_(storage),
        transfer_(transfer),
        part_(part),
        device_(device),
        node_(node) {}

  unsigned cpus() override;
  bool are_cpus_busy() override;
  std::uint64_t bytes_to_follow() override;
  CacheResidency cache_residency() override;
  bool is_bound_for_drive() override { return storage_.is_synced_soon || !drive.grows; }
  void require_queues() override { storage_.volume.require_queues(); }
  void require_reach() override { storage_.volume.require_reach(transfer_.space, device_); }
  void require_vendor(bool uncached) override;
  Alignment queue_alignment() override {
    return storage_.volume.queue_alignment(transfer_.direction);
  }
  bool vendor_may_bypass_cache() override;
  bool export_may_migrate() override { return device_.runtime->export_may_migrate(); }
  bool has_registered_mapping() override { return find_mapping(nullptr); }
  bool has_pinned_mapping() override { return find_mapping(device_.runtime); }
  bool has_any_registered_mapping() override { return !storage_.own->mappings.is_empty(); }
  bool has_registered_buffer() override { return registered_buffer() != nullptr; }
  bool has_lookup_mapping() override;
  bool is_guarded() override;

  /// The mapping that the last successful query has found.
  [[nodiscard]] const FileMapping& mapping() const { return *mapping_; }
  /// Returns the registered buffer that contains the transfer's memory, or null.
  [[nodiscard]] const BufferRegistration* registered_buffer();

 private:
  /// Finds a registered mapping. If `runtime` is not null, the mapping must be pinned for that
  /// runtime.
  bool find_mapping(const Runtime* runtime);

  StorageState& storage_;
  const Transfer& transfer_;
  Extent part_;
  Device device_;
  int node_;
  std::optional<CacheResidency> cache_residency_;
  std::optional<bool> is_guarded_;
  std::shared_ptr<const FileMapping> mapping_;
  std::shared_ptr<const BufferRegistration> buffer_;
};

}  // namespace sluice::detail
