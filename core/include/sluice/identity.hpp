#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice {

/// The description of one namespace of an NVMe controller.
struct NamespaceIdentity {
  /// The namespace identifier, which is the `NSID` in `nvme:ADDRESS/NSID`.
  std::uint32_t id = 0;
  /// The size of a logical block, in bytes.
  std::uint32_t block_size = 0;
  /// The number of logical blocks.
  std::uint64_t blocks = 0;
  /// The bytes of metadata per block. Sluice opens only namespaces that have none.
  std::uint32_t metadata_bytes = 0;
  /// Why Sluice cannot use the namespace: it is zoned, it has another command set, or the
  /// controller does not describe it. Empty otherwise.
  std::string problem{};
};

/// The description that an NVMe controller gives of itself.
struct ControllerIdentity {
  /// The model number.
  std::string model;
  /// The serial number.
  std::string serial;
  /// The firmware revision.
  std::string firmware;
  /// The largest transfer of one command, in bytes, or 0 if the controller states no limit.
  std::uint64_t max_transfer_bytes = 0;
  /// The largest number of entries in one queue.
  std::uint32_t max_queue_entries = 0;
  /// The controller's namespaces.
  std::vector<NamespaceIdentity> namespaces;
};

/// Opens an NVMe controller, and returns its model, limits and namespaces.
/// @param target `nvme:ADDRESS` or `emulated:FILE`.
/// @throws sluice::Error `invalid_argument` if `target` does not name a controller, `unavailable`
///   if the controller is not bound to Sluice, and `io` if the file cannot be opened.
[[nodiscard]] ControllerIdentity identify(const std::string& target);

}  // namespace sluice
