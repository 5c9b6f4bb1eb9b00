#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sluice::detail {

/// A parsed target name: a path, `emulated[@MB/S]:FILE`, or `nvme:ADDRESS[/NSID]`. To name a file
/// that starts with one of these prefixes, put "./" before it.
struct TargetName {
  enum class Kind { file, emulated, nvme };

  explicit TargetName(const std::string& text);
  [[nodiscard]] bool is_controller() const { return kind != Kind::file; }

  Kind kind = Kind::file;
  /// Empty for `nvme:`.
  std::string file;
  /// The software controller's bandwidth limit, or 0 for no limit.
  std::uint64_t bytes_per_second = 0;
  std::string pci_address;
  std::optional<std::uint32_t> namespace_id;
};

}  // namespace sluice::detail
