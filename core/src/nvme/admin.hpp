#pragma once

#include <cstdint>
#include <span>

#include "base/process.hpp"
#include "nvme/queue.hpp"

namespace sluice::detail::nvme {

/// A queue pair's memory, as the controller sees it.
struct RingAddresses {
  std::uint64_t submissions = 0;
  std::uint64_t completions = 0;
  std::uint32_t slots = 0;
};

/// The admin queue and its commands (section 5), for one thread at a time. The controller is
/// enabled for as long as this lives.
class Admin {
 public:
  explicit Admin(Registers& registers);
  Admin(const Admin&) = delete;
  Admin& operator=(const Admin&) = delete;
  ~Admin();

  [[nodiscard]] const Registers& registers() const { return registers_; }
  /// It lasts until the next call.
  [[nodiscard]] std::span<const std::byte> identify_page(std::uint32_t structure,
                                                         std::uint32_t namespace_id);
  /// Without this a controller names no delay for a retry.
  void allow_retry_delays();
  void expect_shutdown_to_take(Duration time) { shutdown_time_ = time; }
  /// Returns how many I/O queue pairs the controller grants, at most `wanted`.
  [[nodiscard]] std::uint32_t request_queues(std::uint32_t wanted);
  void create(std::uint16_t id, const RingAddresses& rings);
  void remove(std::uint16_t id);

  /// False in a forked child, whose exit must leave the parent's controller running.
  [[nodiscard]] bool is_owner() const { return owner_.is_here(); }

 private:
  Completion run(const Submission& command, const char* what);

  Registers& registers_;
  Queue queue_;
  Duration shutdown_time_{};
  ProcessMark owner_;
};

}  // namespace sluice::detail::nvme
