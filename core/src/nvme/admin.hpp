#pragma once

#include <cstdint>
#include <span>

#include "base/process.hpp"
#include "nvme/queue.hpp"

namespace sluice::detail::nvme {

/// The bus addresses and the size of a queue pair's rings.
struct RingAddresses {
  std::uint64_t submissions = 0;
  std::uint64_t completions = 0;
  std::uint32_t slots = 0;
};

/// The admin queue and its commands (NVMe specification, section 5). One thread may use it at a
/// time. The constructor enables the controller, and the destructor shuts it down.
class Admin {
 public:
  explicit Admin(Registers& registers);
  Admin(const Admin&) = delete;
  Admin& operator=(const Admin&) = delete;
  ~Admin();

  [[nodiscard]] const Registers& registers() const { return registers_; }
  /// Runs an Identify command. The returned page is valid until the next admin command.
  [[nodiscard]] std::span<const std::byte> identify_page(std::uint32_t structure,
                                                         std::uint32_t namespace_id);
  /// Enables Advanced Command Retry. Without that feature, a controller reports no retry delays.
  void allow_retry_delays();
  void expect_shutdown_to_take(Duration time) { shutdown_time_ = time; }
  /// Returns how many I/O queue pairs the controller grants, at most `wanted`.
  [[nodiscard]] std::uint32_t request_queues(std::uint32_t wanted);
  void create(std::uint16_t id, const RingAddresses& rings);
  void remove(std::uint16_t id);

  /// Returns false in a forked child, whose exit must leave the parent's controller running.
  [[nodiscard]] bool is_owner() const { return owner_.is_this_process(); }

 private:
  Completion run(const Submission& command, const char* what);

  Registers& registers_;
  Queue queue_;
  Duration shutdown_time_{};
  ProcessMark owner_;
};

}  // namespace sluice::detail::nvme
