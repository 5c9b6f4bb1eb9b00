#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <sluice/error.hpp>

#include "nvme/transport.hpp"

namespace sluice::detail::nvme {

using Duration = std::chrono::steady_clock::duration;

/// Manages a controller's life cycle through its registers: reset, enable, and shutdown or failure.
class Registers {
 public:
  /// Checks the capabilities, and resets the controller.
  Registers(std::string name, std::unique_ptr<Transport> transport, Duration command_timeout);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Transport& transport() const { return *transport_; }
  [[nodiscard]] Duration command_timeout() const { return command_timeout_; }
  [[nodiscard]] const Quirks& quirks() const { return quirks_; }
  [[nodiscard]] std::uint32_t max_queue_entries() const;
  /// Returns the NVMe version, as major * 65536 + minor * 256.
  [[nodiscard]] std::uint32_t version() const;
  /// Whether a namespace may have a command set other than NVM.
  [[nodiscard]] bool has_other_command_sets() const;
  /// Returns the number of queue pairs, including the admin queue, whose doorbells the transport
  /// has mapped.
  [[nodiscard]] std::size_t reachable_queues() const;
  [[nodiscard]] std::uint32_t* submission_doorbell(std::uint16_t queue) const;
  [[nodiscard]] std::uint32_t* completion_doorbell(std::uint16_t queue) const;

  void enable(std::uint64_t admin_submissions, std::uint64_t admin_completions,
              std::uint32_t slots);
  /// Tells the controller to make everything durable and prepare for power loss. `expected` is the
  /// shutdown time from the controller's Identify data.
  void shut_down(Duration expected);
  /// Stops the controller. Afterwards, it accesses no memory.
  void stop() noexcept;

  /// Stops the controller permanently. All of its users get the error from the first such call.
  void give_up(ErrorKind kind, const std::string& cause);
  /// Like `give_up`, but also throws the error.
  [[noreturn]] void abandon(ErrorKind kind, const std::string& cause);
  /// Abandons a controller that is gone or reports a fatal status.
  void check_health();
  void throw_if_abandoned() {
    if (abandoned_.load(std::memory_order_acquire)) throw Error(*failure_);
  }

 private:
  [[nodiscard]] std::size_t doorbell_words() const {
    return std::size_t{1} << (capabilities_ >> 32 & 0xf);
  }
  [[nodiscard]] Duration ready_timeout() const;
  /// Waits until `status & mask` equals `value`. Returns false after the timeout, or as soon as a
  /// `abort_bits` bit is set.
  bool await_status(std::uint32_t mask, std::uint32_t value, Duration timeout,
                    std::uint32_t abort_bits);
  void read_capabilities();
  bool disable();

  std::string name_;
  std::unique_ptr<Transport> transport_;
  Duration command_timeout_;
  Quirks quirks_;
  std::uint64_t capabilities_ = 0;
  std::mutex failing_;
  std::optional<Error> failure_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace sluice::detail::nvme
