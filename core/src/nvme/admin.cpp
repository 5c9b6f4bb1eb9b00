#include "nvme/admin.hpp"

#include <algorithm>
#include <thread>

#include "base/fail.hpp"
#include "nvme/arrival.hpp"
#include "nvme/status.hpp"

namespace sluice::detail::nvme {
namespace {

/// Hyper-V's controller accepts only admin queue sizes that are multiples of 64.
constexpr std::uint32_t admin_slots = 64;

constexpr std::uint8_t delete_submission_queue = 0x00;
constexpr std::uint8_t create_submission_queue = 0x01;
constexpr std::uint8_t delete_completion_queue = 0x04;
constexpr std::uint8_t create_completion_queue = 0x05;
constexpr std::uint8_t identify_opcode = 0x06;
constexpr std::uint8_t set_features = 0x09;

constexpr std::uint32_t number_of_queues_feature = 7;
constexpr std::uint32_t host_behavior_feature = 0x16;
constexpr std::uint32_t physically_contiguous = 1;
constexpr std::uint32_t medium_priority = 2 << 1;

}  // namespace

Admin::Admin(Registers& registers)
    : registers_(registers), queue_(registers, 0, admin_slots, page_bytes) {
  registers_.enable(queue_.submissions_address(), queue_.completions_address(), admin_slots);
}

Admin::~Admin() {
  if (!is_owner()) return;
  try {
    registers_.throw_if_abandoned();
    registers_.shut_down(shutdown_time_);
  } catch (const Error&) {
    // The error is ignored: sync() has flushed all data that must be durable, and reports its
    // failures.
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

void Admin::allow_retry_delays() {
  const std::span<std::byte> data = queue_.bounce();
  std::ranges::fill(data, std::byte{0});
  data[0] = std::byte{1};
  (void)command_error_of([&] {
    run({.opcode = set_features,
         .prp1 = queue_.own_mapping()(address_of(data.data())),
         .dword10 = host_behavior_feature},
        "allow retry delays on");
  });
}

std::uint32_t Admin::request_queues(std::uint32_t wanted) {
  // The counts are zero-based, both in the request and in the result.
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
         .dword11 = std::uint32_t{id} << 16 | physically_contiguous |
                    (registers_.quirks().needs_medium_priority ? medium_priority : 0)},
        "create a submission queue on");
  } catch (const Error&) {
    run({.opcode = delete_completion_queue, .dword10 = id}, "delete a completion queue on");
    throw;
  }
  std::this_thread::sleep_for(registers_.quirks().pause_after_new_queue);
}

void Admin::remove(std::uint16_t id) {
  run({.opcode = delete_submission_queue, .dword10 = id}, "delete a submission queue on");
  run({.opcode = delete_completion_queue, .dword10 = id}, "delete a completion queue on");
}

}  // namespace sluice::detail::nvme
