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

/// A controller's life as its registers see it: reset, enabled, and then shut down or failed.
class Registers {
 public:
  /// Checks the capabilities, and resets the controller.
  Registers(std::string name, std::unique_ptr<Transport> transport, Duration command_timeout);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Transport& transport() const { return *transport_; }
  [[nodiscard]] Duration command_timeout() const { return command_timeout_; }
  [[nodiscard]] const Quirks& quirks() const { return quirks_; }
  [[nodiscard]] std::uint32_t max_queue_entries() const;
  /// As major * 65536 + minor * 256.
  [[nodiscard]] std::uint32_t version() const;
  /// Whether a namespace may have another command set than NVM's.
  [[nodiscard]] bool has_other_command_sets() const;
  /// The queue pairs, the admin one included, whose doorbells the transport has.
  [[nodiscard]] std::size_t reachable_queues() const;
  [[nodiscard]] std::uint32_t* submission_doorbell(std::uint16_t queue) const;
  [[nodiscard]] std::uint32_t* completion_doorbell(std::uint16_t queue) const;

  void enable(std::uint64_t admin_submissions, std::uint64_t admin_completions,
              std::uint32_t slots);
  /// Tells the controller to make everything durable and get ready for losing power.
  /// `expected` is how long it has said that this takes.
  void shut_down(Duration expected);
  /// When this returns, the controller touches no memory.
  void stop() noexcept;

  /// Stops the controller for good. All its users get the first such error.
  void give_up(ErrorKind kind, const std::string& cause);
  /// The same, and then throws it.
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
  /// Whether the masked status took the value in time, with no `hopeless` bit set.
  bool await_status(std::uint32_t mask, std::uint32_t value, Duration timeout,
                    std::uint32_t hopeless);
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
