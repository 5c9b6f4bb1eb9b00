// The software controller's admin commands (NVMe specification, section 5).

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "base/sizes.hpp"
#include "nvme/software/software_controller.hpp"
#include "nvme/software/statuses.hpp"

namespace sluice::detail::nvme {
namespace {

class IdentifyPage {
 public:
  template <class Number>
  void put(std::size_t offset, Number value) {
    std::memcpy(&bytes.at(offset), &value, sizeof value);
  }

  void put_text(std::size_t offset, std::size_t size, std::string_view text) {
    std::memset(&bytes.at(offset), ' ', size);
    std::memcpy(&bytes.at(offset), text.data(), text.size());
  }

  std::array<std::byte, 4096> bytes{};
};

void describe_controller(const SoftwareSettings& settings, IdentifyPage& page) {
  std::uint32_t highest_id = 0;
  for (const SoftwareNamespace& space : settings.namespaces)
    highest_id = std::max(highest_id, space.id);
  page.put_text(4, 20, "emulated");
  page.put_text(24, 40, "Sluice software controller");
  page.put_text(64, 8, "1");
  page.put<std::uint8_t>(77, settings.transfer_limit_power);
  page.put<std::uint32_t>(80, 0x00010400);  // version
  page.put<std::uint8_t>(512, 0x66);        // submission entries have 64 bytes
  page.put<std::uint8_t>(513, 0x44);        // completion entries have 16 bytes
  page.put<std::uint32_t>(516, highest_id);
  page.put<std::uint8_t>(525, 1);  // there is a volatile write cache
}

void describe_namespace(const SoftwareNamespace& space, IdentifyPage& page) {
  // The namespace's size, capacity and utilization.
  for (const std::size_t offset : {0, 8, 16}) {
    page.put<std::uint64_t>(offset, divide_up(space.medium->size(), space.block_size));
  }
  // Format 17 of 18, so that a driver has to read both parts of the index.
  constexpr std::size_t format = 17;
  page.put<std::uint8_t>(25, format);
  page.put<std::uint8_t>(26, (format & 0xf) | (format >> 4) << 5);
  page.put<std::uint16_t>(128 + 4 * format, space.metadata_bytes);
  page.put<std::uint8_t>(128 + 4 * format + 2,
                         static_cast<std::uint8_t>(std::countr_zero(space.block_size)));
}

}  // namespace

SoftwareController::Result SoftwareController::run_admin(Dwords command) {
  switch (command[0] & 0xff) {
    case 0x00: return delete_queue(command, false);
    case 0x01: return create_queue(command, false);
    case 0x04: return delete_queue(command, true);
    case 0x05: return create_queue(command, true);
    case 0x06: return identify(command);
    case 0x09:
      // The only feature that Set Features supports is Number of Queues.
      if ((command[10] & 0xff) != 7) return {statuses::invalid_field};
      return {statuses::success, (settings_.io_queues - 1) * 0x10001};
    default: return {statuses::invalid_opcode};
  }
}

SoftwareController::Result SoftwareController::identify(Dwords command) {
  IdentifyPage page;
  switch (command[10] & 0xff) {
    case 0:
      if (command[1] == 0) return {statuses::invalid_namespace};
      // An inactive namespace is all zeros.
      if (const SoftwareNamespace* space = find_namespace(command[1]))
        describe_namespace(*space, page);
      break;
    case 1: describe_controller(settings_, page); break;
    case 2: {
      std::size_t listed = 0;
      for (const SoftwareNamespace& space : settings_.namespaces) {
        if (space.id > command[1]) page.put(4 * listed++, space.id);
      }
      break;
    }
    default: return {statuses::invalid_field};
  }
  return {deliver(command, page.bytes)};
}

SoftwareController::Result SoftwareController::create_queue(Dwords command, bool completion) {
  const std::uint32_t id = command[10] & 0xffff;
  const std::uint32_t entries = (command[10] >> 16) + 1;
  const std::uint64_t address = command[6] | std::uint64_t{command[7]} << 32;
  if (id == 0 || id >= queues_.size()) return {statuses::invalid_queue_id};
  Rings& rings = queues_[id];
  Ring& ring = completion ? rings.completions : rings.submissions;
  if (ring.memory != nullptr) return {statuses::invalid_queue_id};
  if (entries < 2 || entries > settings_.queue_entries) return {statuses::invalid_queue_size};
  if ((command[11] & 1) == 0 || address == 0) return {statuses::invalid_field};
  if (address % 4096 != 0) return {statuses::invalid_prp_offset};
  if (!completion && (command[11] >> 16 != id || rings.completions.memory == nullptr)) {
    return {statuses::invalid_completion_queue};
  }
  ring = {reinterpret_cast<std::uint32_t*>(memory_at(address)), entries};
  if (completion) rings.phase = 1;
  store_relaxed(&doorbell(id, completion), 0);
  rings.taken_up_to = 0;
  return {};
}

SoftwareController::Result SoftwareController::delete_queue(Dwords command, bool completion) {
  const std::uint32_t id = command[10] & 0xffff;
  if (id == 0 || id >= queues_.size()) return {statuses::invalid_queue_id};
  Rings& rings = queues_[id];
  Ring& ring = completion ? rings.completions : rings.submissions;
  if (ring.memory == nullptr) return {statuses::invalid_queue_id};
  if (completion && rings.submissions.memory != nullptr) return {statuses::invalid_queue_deletion};
  ring = {};
  return {};
}

}  // namespace sluice::detail::nvme
