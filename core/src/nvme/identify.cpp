#include "nvme/identify.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "nvme/status.hpp"

namespace sluice::detail::nvme {
namespace {

constexpr std::uint32_t namespace_structure = 0;
constexpr std::uint32_t controller_structure = 1;
constexpr std::uint32_t active_namespace_list = 2;
constexpr std::uint32_t namespace_descriptors = 3;

template <class Number>
Number number_at(std::span<const std::byte> page, std::size_t offset) {
  Number value{};
  std::memcpy(&value, &page[offset], sizeof value);
  return value;
}

/// The field is ASCII, padded with spaces. Other bytes are replaced, so that they never reach a
/// terminal.
std::string text_at(std::span<const std::byte> page, std::size_t offset, std::size_t size) {
  std::string text(reinterpret_cast<const char*>(&page[offset]), size);
  std::replace_if(
      text.begin(), text.end(), [](char letter) { return letter < ' ' || letter > '~'; }, ' ');
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

NamespaceIdentity decode_namespace(std::uint32_t id, std::span<const std::byte> page) {
  const unsigned formatted = number_at<std::uint8_t>(page, 26);
  // Bits 6:5 extend the index only where there are more than 16 formats.
  const bool many_formats = number_at<std::uint8_t>(page, 25) >= 16;
  const std::size_t index = (formatted & 0xf) | (many_formats ? (formatted >> 5 & 3) << 4 : 0);
  const auto format = number_at<std::uint32_t>(page, 128 + 4 * index);
  const unsigned power = format >> 16 & 0xff;
  return {id, power >= 9 && power < 32 ? 1U << power : 0, number_at<std::uint64_t>(page, 0),
          format & 0xffff};
}

/// Returns the command set identifier from a namespace's descriptors. The NVM command set is 0.
unsigned command_set_in(std::span<const std::byte> page) {
  constexpr unsigned command_set_type = 4;
  for (std::size_t at = 0; at + 4 < page.size() && page[at + 1] != std::byte{0};
       at += 4 + number_at<std::uint8_t>(page, at + 1)) {
    if (number_at<std::uint8_t>(page, at) == command_set_type)
      return number_at<std::uint8_t>(page, at + 4);
  }
  return 0;
}

/// An unusable namespace is still listed. Otherwise the next namespace would silently become the
/// first, which is the default.
NamespaceIdentity identify_namespace(Admin& admin, std::uint32_t id) {
  NamespaceIdentity space{id};
  space.problem = command_error_of(
      [&] { space = decode_namespace(id, admin.identify_page(namespace_structure, id)); });
  if (!space.problem.empty()) return space;
  constexpr unsigned zoned = 2;
  unsigned command_set = 0;
  if (admin.registers().has_other_command_sets())
    (void)command_error_of(
        [&] { command_set = command_set_in(admin.identify_page(namespace_descriptors, id)); });
  if (command_set != 0)
    space.problem = command_set == zoned ? "it is zoned" : "it has no plain blocks";
  return space;
}

/// If the controller has no list of active namespaces, every id up to `highest` is tried.
std::vector<NamespaceIdentity> identify_namespaces(Admin& admin, std::uint32_t highest) {
  std::vector<std::uint32_t> ids(page_bytes / sizeof(std::uint32_t));
  const Registers& registers = admin.registers();
  const auto ask = [&] {
    std::memcpy(ids.data(), admin.identify_page(active_namespace_list, 0).data(), page_bytes);
  };
  const bool has_list = registers.version() >= 0x1'0100 &&
                        !registers.quirks().lacks_namespace_list && command_error_of(ask).empty();
  if (!has_list) {
    ids.resize(std::min<std::size_t>(highest, ids.size()));
    std::iota(ids.begin(), ids.end(), 1);
  }
  std::vector<NamespaceIdentity> all;
  for (const std::uint32_t id : ids) {
    if (id == 0) break;
    NamespaceIdentity space = identify_namespace(admin, id);
    if (has_list || space.blocks > 0 || !space.problem.empty()) all.push_back(std::move(space));
  }
  return all;
}

}  // namespace

IdentifyData identify_controller(Admin& admin) {
  const auto page = admin.identify_page(controller_structure, 0);
  const unsigned power = number_at<std::uint8_t>(page, 77);
  IdentifyData found{{text_at(page, 24, 40),
                      text_at(page, 4, 20),
                      text_at(page, 64, 8),
                      power == 0 || power > 40 ? 0 : std::uint64_t{page_bytes} << power,
                      admin.registers().max_queue_entries(),
                      {}}};
  for (std::size_t which = 1; which < found.retry_delays.size(); ++which)
    found.retry_delays.at(which) =
        std::chrono::milliseconds(100) * number_at<std::uint16_t>(page, 126 + 2 * which);
  found.shutdown_time = std::chrono::microseconds(number_at<std::uint32_t>(page, 88));
  found.has_write_cache = (number_at<std::uint8_t>(page, 525) & 1) != 0;
  found.identity.namespaces = identify_namespaces(admin, number_at<std::uint32_t>(page, 516));
  return found;
}

}  // namespace sluice::detail::nvme
