#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sluice::detail {

/// A path, `emulated:FILE`, or `nvme:ADDRESS[/NSID]`. A file with such a name needs "./" before it.
struct TargetName {
  enum class Kind { file, emulated, nvme };

  explicit TargetName(const std::string& text);
  [[nodiscard]] bool is_controller() const { return kind != Kind::file; }

  Kind kind = Kind::file;
  /// Empty for `nvme:`.
  std::string file;
  std::string pci_address;
  std::optional<std::uint32_t> namespace_id;
};

}  // namespace sluice::detail
