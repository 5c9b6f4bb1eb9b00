#include "nvme/registers.hpp"

#include <algorithm>
#include <thread>

#include "base/backoff.hpp"
#include "base/fail.hpp"

namespace sluice::detail::nvme {
namespace {

// Register offsets and fields, from section 3.1 of the NVMe specification.
constexpr std::size_t capabilities_register = 0x00;
constexpr std::size_t version_register = 0x08;
constexpr std::size_t interrupt_mask_register = 0x0c;
constexpr std::size_t configuration_register = 0x14;
constexpr std::size_t status_register = 0x1c;
constexpr std::size_t admin_sizes_register = 0x24;
constexpr std::size_t admin_submissions_register = 0x28;
constexpr std::size_t admin_completions_register = 0x30;
constexpr std::size_t ready_timeouts_register = 0x68;

constexpr std::uint64_t has_nvm_command_set = std::uint64_t{1} << 37;
constexpr std::uint64_t has_more_command_sets = std::uint64_t{1} << 43;
constexpr std::uint64_t has_ready_timeouts = std::uint64_t{1} << 59;
constexpr std::uint64_t minimum_page_size_field = std::uint64_t{0xf} << 48;
/// The NVM command set, 4 KiB pages, 64-byte submissions and 16-byte completions.
constexpr std::uint32_t configured = 6U << 16 | 4U << 20;
constexpr std::uint32_t enable_bit = 1U;
constexpr std::uint32_t enabled = configured | enable_bit;
constexpr std::uint32_t normal_shutdown = 1U << 14;
constexpr std::uint32_t ready = 1U << 0;
constexpr std::uint32_t fatal = 1U << 1;
constexpr std::uint32_t shutdown_field = 3U << 2;
constexpr std::uint32_t shutdown_complete = 2U << 2;
constexpr std::uint32_t all_ones = ~0U;

constexpr const char* unreachable_message =
    "its registers read all ones: it is unplugged, powered down, or cut off by a PCIe error";

void write_address(Transport& transport, std::size_t offset, std::uint64_t address) {
  transport.write_register(offset, static_cast<std::uint32_t>(address));
  transport.write_register(offset + 4, static_cast<std::uint32_t>(address >> 32));
}

}  // namespace

Registers::Registers(std::string name, std::unique_ptr<Transport> transport,
                     Duration command_timeout)
    : name_(std::move(name)),
      transport_(std::move(transport)),
      command_timeout_(command_timeout),
      quirks_(quirks_of(transport_->pci_id())) {
  if (transport_->has_reset_device()) std::this_thread::sleep_for(quirks_.pause_at_start);
  read_capabilities();
  if (capabilities_ == ~std::uint64_t{0})
    fail(ErrorKind::controller, "{}: {}", name_, unreachable_message);
  if (capabilities_ == 0) {
    fail(ErrorKind::controller,
         "{}: its registers read all zeros: it is held in reset, or is no NVMe controller", name_);
  }
  if ((capabilities_ & has_nvm_command_set) == 0 ||
      (capabilities_ & minimum_page_size_field) != 0 || max_queue_entries() < 2 ||
      reachable_queues() < 2) {
    fail(ErrorKind::unavailable,
         "{} lacks the NVM command set, 4 KiB pages or I/O queues (CAP is {:#x})", name_,
         capabilities_);
  }
  // Wait first: resetting a controller that is still becoming ready is undefined (section 3.1.5).
  if ((transport_->read_register(configuration_register) & enable_bit) != 0)
    await_status(ready, ready, ready_timeout(), fatal);
  if (!disable()) abandon(ErrorKind::timeout, "it did not reset");
}

void Registers::read_capabilities() {
  capabilities_ = transport_->read_register(capabilities_register) |
                  std::uint64_t{transport_->read_register(capabilities_register + 4)} << 32;
}

std::uint32_t Registers::max_queue_entries() const {
  const std::uint32_t stated = (capabilities_ & 0xffff) + 1;
  return stated == 1 ? std::max(quirks_.true_queue_entries, stated) : stated;
}

std::uint32_t Registers::version() const { return transport_->read_register(version_register); }

bool Registers::has_other_command_sets() const {
  return (capabilities_ & has_more_command_sets) != 0;
}

std::size_t Registers::reachable_queues() const {
  return transport_->doorbells().size() / (2 * doorbell_words());
}

std::uint32_t* Registers::submission_doorbell(std::uint16_t queue) const {
  return &transport_->doorbells()[2 * doorbell_words() * queue];
}

std::uint32_t* Registers::completion_doorbell(std::uint16_t queue) const {
  return submission_doorbell(queue) + doorbell_words();
}

Duration Registers::ready_timeout() const {
  std::uint32_t units = std::max<std::uint32_t>(1, capabilities_ >> 24 & 0xff);
  // CAP.TO cannot exceed about two minutes, so CRTO may hold a longer time. Some drives report a
  // shorter time in CRTO, so the larger value is used.
  if ((capabilities_ & has_ready_timeouts) != 0)
    units = std::max(units, transport_->read_register(ready_timeouts_register) & 0xffff);
  return std::chrono::milliseconds(500) * units;
}

bool Registers::await_status(std::uint32_t mask, std::uint32_t value, Duration timeout,
                             std::uint32_t abort_bits) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (Backoff backoff;; backoff.pause()) {
    // Read the clock first, so that a thread that was descheduled polls once more before it times
    // out.
    const bool late = std::chrono::steady_clock::now() > deadline;
    const std::uint32_t status = transport_->read_register(status_register);
    if (status == all_ones || (status & abort_bits) != 0) return false;
    if ((status & mask) == value) return true;
    if (late) return false;
  }
}

bool Registers::disable() {
  transport_->write_register(configuration_register, 0);
  std::this_thread::sleep_for(quirks_.pause_after_reset);
  return await_status(ready, 0, ready_timeout(), 0);
}

void Registers::enable(std::uint64_t admin_submissions, std::uint64_t admin_completions,
                       std::uint32_t slots) {
  transport_->write_register(admin_sizes_register, (slots - 1) << 16 | (slots - 1));
  write_address(*transport_, admin_submissions_register, admin_submissions);
  write_address(*transport_, admin_completions_register, admin_completions);
  // The ready timeout can depend on the configuration, so read the capabilities again after setting
  // it.
  transport_->write_register(configuration_register, configured);
  read_capabilities();
  transport_->write_register(configuration_register, enabled);
  if (!await_status(ready, ready, ready_timeout(), fatal)) {
    check_health();
    abandon(ErrorKind::timeout, "it never got ready");
  }
  // Mask all interrupts, since every queue is polled.
  transport_->write_register(interrupt_mask_register, all_ones);
}

void Registers::shut_down(Duration expected) {
  using namespace std::chrono_literals;
  const Duration timeout = quirks_.may_not_report_shutdown
                               ? 1s
                               : std::max(command_timeout_, std::min<Duration>(expected, 60s));
  transport_->write_register(configuration_register, enabled | normal_shutdown);
  if (!await_status(shutdown_field, shutdown_complete, timeout, fatal)) {
    check_health();
    abandon(ErrorKind::timeout, "it did not finish shutting down");
  }
}

void Registers::stop() noexcept {
  if (!abandoned_) disable();
  transport_->stop_dma();
}

void Registers::give_up(ErrorKind kind, const std::string& cause) {
  const std::lock_guard lock(failing_);
  if (!failure_) {
    stop();
    failure_.emplace(kind, fmt::format("{}: {}; the controller has been disabled", name_, cause));
    // A release store, after `stop`: a thread that sees the flag frees memory that had commands in
    // flight.
    abandoned_.store(true, std::memory_order_release);
  }
}

void Registers::abandon(ErrorKind kind, const std::string& cause) {
  give_up(kind, cause);
  throw Error(*failure_);
}

void Registers::check_health() {
  throw_if_abandoned();
  const std::uint32_t status = transport_->read_register(status_register);
  // Test for all ones first, since that value also has the ready and fatal bits set.
  if (status == all_ones) abandon(ErrorKind::controller, unreachable_message);
  if ((status & fatal) != 0) abandon(ErrorKind::controller, "it reports a fatal status (CSTS.CFS)");
}

}  // namespace sluice::detail::nvme
