#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sluice::detail {

/// A path, `emulated[@MB/S]:FILE`, or `nvme:ADDRESS[/NSID]`. A file with such a name needs "./"
/// before it.
struct TargetName {
  enum class Kind { file, emulated, nvme };

  explicit TargetName(const std::string& text);
  [[nodiscard]] bool is_controller() const { return kind != Kind::file; }

  Kind kind = Kind::file;
  /// Empty for `nvme:`.
  std::string file;
  /// What a software controller is held to; 0 for no limit.
  std::uint64_t bytes_per_second = 0;
  std::string pci_address;
  std::optional<std::uint32_t> namespace_id;
};

}  // namespace sluice::detail
