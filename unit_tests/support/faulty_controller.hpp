#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "nvme/software/software_controller.hpp"

namespace sluice::test {

/// The ways in which drives have been seen to fail.
enum class Fault {
  none,
  registers_all_zeros,
  registers_all_ones,
  never_ready,
  fatal_status,
  /// Leaves commands in their ring, and executes them late, once the fault is cleared.
  stall,
  /// Fails commands that move data with Unrecovered Read Error or Write Fault.
  media_error,
  /// Reports success, and moves nothing.
  lose_data,
  /// Reports success, and delivers 0xFF. For admin commands.
  deliver_all_ones,
  wrong_command_id,
};

/// Wraps the software controller with its own doorbells. The wrapper forwards the driver's commands
/// one at a time, and may first modify or delay them.
class FaultyController : public detail::nvme::SoftwareController {
 public:
  explicit FaultyController(const detail::nvme::SoftwareSettings& settings);

  /// Starts `fault` once `after` more commands have been served. The fault lasts until the next
  /// call.
  void inject(Fault fault, std::uint32_t after = 0);
  [[nodiscard]] bool is_enabled() { return (SoftwareController::read_register(0x1c) & 1) != 0; }
  /// Whether the driver requested a shutdown, and had deleted all I/O queues by then.
  [[nodiscard]] bool was_shut_down_in_order() const { return was_shut_down_in_order_; }

  std::uint32_t read_register(std::size_t offset) override;
  void write_register(std::size_t offset, std::uint32_t value) override;
  std::span<std::uint32_t> doorbells() override { return doorbells_; }
  void lend_thread(std::uint16_t queue) override { (void)try_serve(queue); }
  bool try_serve(std::uint16_t queue) override;
  bool seems_to_have_work(std::uint16_t /*queue*/) override { return true; }

 protected:
  using Dword [[gnu::may_alias]] = std::uint32_t;

  /// Executes the command in `slot` of the submission ring. The completion goes into the same slot
  /// of the completion ring.
  virtual bool pass_on(std::uint16_t queue, Dword* /*command*/, std::uint32_t /*slot*/) {
    return SoftwareController::try_serve(queue);
  }

 private:
  struct Ring {
    std::mutex in_use;
    Dword* commands = nullptr;
    std::uint32_t entries = 0;
    std::uint32_t passed_on = 0;
  };

  void follow_ring(std::size_t queue, std::uint64_t address, std::uint32_t last_slot);
  void follow_admin(const Dword* command);
  void apply_fault(Dword* command, bool is_admin, Fault fault);

  std::size_t stride_;
  std::vector<std::uint32_t> own_doorbells_;
  std::span<std::uint32_t> doorbells_;
  std::vector<Ring> rings_;
  std::vector<std::byte> sink_ = std::vector<std::byte>(2 * 4096);
  std::atomic<Fault> fault_ = Fault::none;
  std::atomic<std::int64_t> commands_before_fault_ = 0;
  int io_queues_ = 0;
  bool was_shut_down_in_order_ = false;
};

}  // namespace sluice::test
