#include "io/target_name.hpp"

#include <strings.h>

#include <charconv>
#include <string_view>

#include "base/fail.hpp"
#include "nvme/pci_device.hpp"

namespace sluice::detail {
namespace {

/// In any letter case, or a write to NVMe:0000:05:00.0 would create a file.
std::optional<std::string> after_prefix(const std::string& text, std::string_view prefix) {
  if (strncasecmp(text.c_str(), prefix.data(), prefix.size()) != 0) return std::nullopt;
  return text.substr(prefix.size());
}

}  // namespace

TargetName::TargetName(const std::string& text) {
  const auto controller = after_prefix(text, "nvme:");
  if (!controller) {
    const auto image = after_prefix(text, "emulated:");
    kind = image ? Kind::emulated : Kind::file;
    file = image.value_or(text);
    return;
  }
  kind = Kind::nvme;
  const std::size_t slash = controller->find('/');
  pci_address = nvme::parse_pci_address(controller->substr(0, slash));
  if (slash == std::string::npos) return;
  std::uint32_t id = 0;
  const char* end = controller->data() + controller->size();
  const auto parsed = std::from_chars(controller->data() + slash + 1, end, id);
  if (parsed.ec != std::errc{} || parsed.ptr != end || id == 0) {
    fail(ErrorKind::invalid_argument, "{}: after the slash comes a namespace id, from 1 on", text);
  }
  namespace_id = id;
}

}  // namespace sluice::detail
