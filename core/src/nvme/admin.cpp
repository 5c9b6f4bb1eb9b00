#include "nvme/admin.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/fail.hpp"
#include "nvme/arrival.hpp"
#include "nvme/status.hpp"

namespace sluice::detail::nvme {
namespace {

constexpr std::uint32_t admin_slots = 8;

constexpr std::uint8_t delete_submission_queue = 0x00;
constexpr std::uint8_t create_submission_queue = 0x01;
constexpr std::uint8_t delete_completion_queue = 0x04;
constexpr std::uint8_t create_completion_queue = 0x05;
constexpr std::uint8_t identify_opcode = 0x06;
constexpr std::uint8_t set_features = 0x09;

constexpr std::uint32_t namespace_structure = 0;
constexpr std::uint32_t controller_structure = 1;
constexpr std::uint32_t active_namespace_list = 2;
constexpr std::uint32_t number_of_queues_feature = 7;
constexpr std::uint32_t physically_contiguous = 1;

template <class Number>
Number number_at(std::span<const std::byte> page, std::size_t offset) {
  Number value{};
  std::memcpy(&value, &page[offset], sizeof value);
  return value;
}

/// The field is ASCII, padded with spaces. Anything else must not reach a terminal.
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

}  // namespace

Admin::Admin(Registers& registers)
    : registers_(registers), queue_(registers, 0, admin_slots, page_bytes) {
  registers_.enable(queue_.submissions_address(), queue_.completions_address(), admin_slots);
}

Admin::~Admin() {
  if (!is_owner()) return;
  try {
    registers_.throw_if_abandoned();
    registers_.shut_down();
  } catch (const Error&) {
    // Whatever had to be durable was flushed by sync(), which reports its own failures.
  }
  registers_.stop();
}

Completion Admin::run(const Submission& command, const char* what) {
  registers_.throw_if_abandoned();
  Submission& entry = queue_.engine().prepare(command.opcode, command.namespace_id);
  entry.prp1 = command.prp1;
  entry.dword10 = command.dword10;
  entry.dword11 = command.dword11;
  const Completion completion = queue_.wait();
  if (completion.status() != 0)
    fail_status(fmt::format("{} {}", what, registers_.name()), completion.status());
  return completion;
}

std::span<const std::byte> Admin::identify_page(std::uint32_t structure,
                                                std::uint32_t namespace_id) {
  const std::span<std::byte> page = queue_.bounce();
  poison(page);
  run({.opcode = identify_opcode,
       .namespace_id = namespace_id,
       .prp1 = queue_.own_mapping()(address_of(page.data())),
       .dword10 = structure},
      "identify");
  require_arrival(registers_.name(), page, false);
  return page;
}

ControllerIdentity Admin::identify() {
  const auto page = identify_page(controller_structure, 0);
  const unsigned power = number_at<std::uint8_t>(page, 77);
  ControllerIdentity identity{text_at(page, 24, 40),
                              text_at(page, 4, 20),
                              text_at(page, 64, 8),
                              power == 0 || power > 40 ? 0 : std::uint64_t{page_bytes} << power,
                              registers_.max_queue_entries(),
                              {}};
  std::vector<std::uint32_t> ids(page_bytes / sizeof(std::uint32_t));
  std::memcpy(ids.data(), identify_page(active_namespace_list, 0).data(), page_bytes);
  for (const std::uint32_t id : ids) {
    if (id == 0) break;
    identity.namespaces.push_back(decode_namespace(id, identify_page(namespace_structure, id)));
  }
  return identity;
}

std::uint32_t Admin::request_queues(std::uint32_t wanted) {
  // Both counts, there and back, are zero-based.
  const std::uint32_t granted = run({.opcode = set_features,
                                     .dword10 = number_of_queues_feature,
                                     .dword11 = (wanted - 1) << 16 | (wanted - 1)},
                                    "get queues from")
                                    .result;
  return std::min({wanted, (granted & 0xffff) + 1, (granted >> 16) + 1});
}

void Admin::create(std::uint16_t id, const RingAddresses& rings) {
  // The size is zero-based.
  const std::uint32_t size_and_id = (rings.slots - 1) << 16 | id;
  run({.opcode = create_completion_queue,
       .prp1 = rings.completions,
       .dword10 = size_and_id,
       .dword11 = physically_contiguous},
      "create a completion queue on");
  try {
    run({.opcode = create_submission_queue,
         .prp1 = rings.submissions,
         .dword10 = size_and_id,
         .dword11 = std::uint32_t{id} << 16 | physically_contiguous},
        "create a submission queue on");
  } catch (const Error&) {
    run({.opcode = delete_completion_queue, .dword10 = id}, "delete a completion queue on");
    throw;
  }
}

void Admin::remove(std::uint16_t id) {
  run({.opcode = delete_submission_queue, .dword10 = id}, "delete a submission queue on");
  run({.opcode = delete_completion_queue, .dword10 = id}, "delete a completion queue on");
}

}  // namespace sluice::detail::nvme
