#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice {

struct NamespaceIdentity {
  std::uint32_t id = 0;
  std::uint32_t block_size = 0;
  std::uint64_t blocks = 0;
  /// For each block. Sluice opens only namespaces that have none.
  std::uint32_t metadata_bytes = 0;
  /// Empty unless it is zoned, has another command set, or the controller refuses to describe it.
  std::string problem{};
};

/// What an NVMe controller says of itself.
struct ControllerIdentity {
  std::string model;
  std::string serial;
  std::string firmware;
  /// 0 if it states no limit.
  std::uint64_t max_transfer_bytes = 0;
  std::uint32_t max_queue_entries = 0;
  std::vector<NamespaceIdentity> namespaces;
};

/// `target` is `nvme:ADDRESS` or `emulated:FILE`.
[[nodiscard]] ControllerIdentity identify(const std::string& target);

}  // namespace sluice
