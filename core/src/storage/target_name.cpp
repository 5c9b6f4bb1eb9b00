#include "storage/target_name.hpp"

#include <strings.h>

#include <charconv>
#include <string_view>

#include "base/fail.hpp"
#include "nvme/pci_device.hpp"

namespace sluice::detail {
namespace {

/// Prefixes match in any letter case. Otherwise a write to NVMe:0000:05:00.0 would create a file.
std::optional<std::string> after_prefix(const std::string& text, std::string_view prefix) {
  if (strncasecmp(text.c_str(), prefix.data(), prefix.size()) != 0) return std::nullopt;
  return text.substr(prefix.size());
}

/// Returns nothing unless all of `text` is a positive integer.
std::optional<std::uint32_t> positive_number(std::string_view text) {
  std::uint32_t number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end || number == 0) return std::nullopt;
  return number;
}

}  // namespace

TargetName::TargetName(const std::string& text) {
  // The system would cut the name at the null byte, and so open a different file.
  if (text.find('\0') != std::string::npos)
    fail(ErrorKind::invalid_argument, "the name that begins '{}' has a null byte in it",
         text.c_str());
  if (const auto held = after_prefix(text, "emulated@")) {
    const std::size_t colon = held->find(':');
    const auto rate = positive_number(std::string_view(*held).substr(0, colon));
    if (!rate || colon == std::string::npos) {
      fail(ErrorKind::invalid_argument,
           "{}: the form is emulated@200:FILE, with a whole number of MB/s", text);
    }
    kind = Kind::emulated;
    file = held->substr(colon + 1);
    bytes_per_second = std::uint64_t{*rate} * 1'000'000;
    return;
  }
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
  namespace_id = positive_number(std::string_view(*controller).substr(slash + 1));
  if (!namespace_id)
    fail(ErrorKind::invalid_argument, "{}: after the slash comes a namespace id, from 1 on", text);
}

}  // namespace sluice::detail
