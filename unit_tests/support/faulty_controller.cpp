#include "support/faulty_controller.hpp"

#include <algorithm>
#include <cerrno>

#include "base/sizes.hpp"

namespace sluice::test {
namespace {

namespace nvme = detail::nvme;

// Register offsets.
constexpr std::size_t configuration = 0x14;
constexpr std::size_t status = 0x1c;
constexpr std::size_t admin_sizes = 0x24;
constexpr std::size_t admin_ring = 0x28;

/// The flag is per thread, since the thread that forwards a command also executes it.
thread_local bool medium_fails = false;

class FailingMedium : public nvme::Medium {
 public:
  explicit FailingMedium(std::shared_ptr<Medium> real) : real_(std::move(real)) {}

  [[nodiscard]] std::uint64_t size() const override { return real_->size(); }
  int read(std::byte* to, std::size_t size, std::uint64_t offset) override {
    return medium_fails ? EIO : real_->read(to, size, offset);
  }
  int write(const std::byte* from, std::size_t size, std::uint64_t offset) override {
    return medium_fails ? EIO : real_->write(from, size, offset);
  }
  int flush() override { return real_->flush(); }

 private:
  std::shared_ptr<Medium> real_;
};

nvme::SoftwareSettings hidden_behind(nvme::SoftwareSettings settings) {
  for (auto& space : settings.namespaces)
    space.medium = std::make_shared<FailingMedium>(space.medium);
  settings.doorbell_memory = nullptr;
  return settings;
}

}  // namespace

FaultyController::FaultyController(const nvme::SoftwareSettings& settings)
    : SoftwareController(hidden_behind(settings)),
      stride_(std::size_t{1} << settings.doorbell_stride_power),
      own_doorbells_(settings.doorbell_bytes() / sizeof(std::uint32_t)),
      doorbells_(own_doorbells_),
      rings_(settings.io_queues + 1) {
  if (settings.doorbell_memory != nullptr)
    doorbells_ = {reinterpret_cast<std::uint32_t*>(settings.doorbell_memory), doorbells_.size()};
}

void FaultyController::inject(Fault fault, std::uint32_t after) {
  commands_before_fault_ = after;
  fault_ = fault;
}

std::uint32_t FaultyController::read_register(std::size_t offset) {
  const std::uint32_t value = SoftwareController::read_register(offset);
  switch (commands_before_fault_ > 0 ? Fault::none : fault_.load()) {
    case Fault::registers_all_zeros: return 0;
    case Fault::registers_all_ones: return ~0U;
    case Fault::never_ready: return offset == status ? value & ~1U : value;
    case Fault::fatal_status: return offset == status ? value | 2U : value;
    default: return value;
  }
}

void FaultyController::write_register(std::size_t offset, std::uint32_t value) {
  const auto stored = [this](std::size_t at) { return SoftwareController::read_register(at); };
  if (offset == configuration && (value & 1) != 0 && !is_enabled()) {
    follow_ring(0, stored(admin_ring) | std::uint64_t{stored(admin_ring + 4)} << 32,
                stored(admin_sizes) & 0xfff);
  }
  if (offset == configuration && (value >> 14 & 3) != 0) was_shut_down_in_order_ = io_queues_ == 0;
  SoftwareController::write_register(offset, value);
}

void FaultyController::follow_ring(std::size_t queue, std::uint64_t address,
                                   std::uint32_t last_slot) {
  Ring& ring = rings_.at(queue);
  const std::lock_guard lock(ring.in_use);
  ring.commands = reinterpret_cast<Dword*>(memory_at(address));
  ring.entries = last_slot + 1;
  ring.passed_on = doorbells_[2 * queue * stride_] = doorbells_[(2 * queue + 1) * stride_] = 0;
}

void FaultyController::follow_admin(const Dword* command) {
  enum : std::uint8_t { create_submissions = 1, delete_completions = 4, create_completions = 5 };
  const std::uint32_t opcode = command[0] & 0xff;
  io_queues_ += opcode == create_completions ? 1 : opcode == delete_completions ? -1 : 0;
  if (opcode == create_submissions)
    follow_ring(command[10] & 0xffff, command[6] | std::uint64_t{command[7]} << 32,
                command[10] >> 16);
}

void FaultyController::apply_fault(Dword* command, bool is_admin, Fault fault) {
  constexpr std::uint32_t identify = 6;
  medium_fails = fault == Fault::media_error;
  if (fault == Fault::wrong_command_id) command[0] = (command[0] & 0xffff) | 0xfffeU << 16;
  if (fault != Fault::lose_data && fault != Fault::deliver_all_ones) return;
  if (!is_admin) {
    // Turns the command into a Flush, which succeeds and moves no data.
    command[0] &= ~0xffU;
  } else if ((command[0] & 0xff) == identify) {
    if (fault == Fault::deliver_all_ones)
      std::fill_n(memory_at(command[6] | std::uint64_t{command[7]} << 32), 4096, std::byte{0xff});
    const std::uint64_t elsewhere = detail::address_of(detail::align_up(sink_.data(), 4096));
    command[6] = static_cast<std::uint32_t>(elsewhere);
    command[7] = static_cast<std::uint32_t>(elsewhere >> 32);
  }
}

bool FaultyController::try_serve(std::uint16_t queue) {
  Ring& ring = rings_[queue];
  const std::unique_lock lock(ring.in_use, std::try_to_lock);
  if (!lock || ring.commands == nullptr) return false;
  const auto doorbell = [&](std::span<std::uint32_t> all, std::size_t which) {
    return std::atomic_ref(all[(2 * std::size_t{queue} + which) * stride_]);
  };
  const std::span<std::uint32_t> hidden = SoftwareController::doorbells();
  bool has_served = false;
  while (is_enabled() && ring.passed_on != doorbell(doorbells_, 0)) {
    const Fault fault =
        fault_ == Fault::none || commands_before_fault_-- > 0 ? Fault::none : fault_.load();
    if (fault == Fault::stall || fault == Fault::fatal_status || fault == Fault::registers_all_ones)
      break;
    Dword* command = ring.commands + std::size_t{16} * ring.passed_on;
    if (queue == 0) follow_admin(command);
    apply_fault(command, queue == 0, fault);
    const std::uint32_t slot = ring.passed_on;
    ring.passed_on = (slot + 1) % ring.entries;
    doorbell(hidden, 1) = doorbell(doorbells_, 1).load();
    doorbell(hidden, 0) = ring.passed_on;
    has_served |= pass_on(queue, command, slot);
  }
  return has_served;
}

}  // namespace sluice::test
