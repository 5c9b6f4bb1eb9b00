#include "nvme/queue.hpp"

#include <algorithm>

#include "base/backoff.hpp"
#include "base/fail.hpp"

namespace sluice::detail::nvme {

Queue::Layout::Layout(std::uint32_t slots, std::uint32_t largest_transfer)
    : list_bytes(std::size_t{list_pages_for(largest_transfer)} * page_bytes),
      completions(round_up(slots * sizeof(Submission), page_bytes)),
      rings(completions + round_up(slots * sizeof(Completion), page_bytes)),
      bounce((slots - 1) * list_bytes),
      end(bounce + std::min(largest_transfer, most_bounce_bytes)) {}

Queue::Queue(Registers& registers, std::uint16_t id, std::uint32_t slots,
             std::uint32_t largest_transfer)
    : registers_(registers),
      id_(id),
      layout_(slots, largest_transfer),
      rings_(registers.transport().allocate_rings(layout_.rings)),
      ring_mapping_(registers.transport().map_contiguous(rings_.data(), layout_.rings)),
      pages_(Pages::anonymous(layout_.end)),
      mapping_(registers.transport().map(pages_.data(), layout_.end, Access::read_write)),
      id_links_(slots),
      engine_({reinterpret_cast<Submission*>(rings_.data()),
               reinterpret_cast<Completion*>(rings_.data() + layout_.completions),
               registers.submission_doorbell(id), registers.completion_doorbell(id),
               id_links_.data(), slots}) {}

Completion Queue::wait_with_deadline() {
  using Clock = std::chrono::steady_clock;
  // A healthy drive answers within this time. Until then the wait makes no system call and reads no
  // register, since a register read stalls the CPU for a microsecond.
  constexpr std::chrono::milliseconds between_checks{10};
  const auto start = Clock::now();
  auto next_check = start + between_checks;
  for (Backoff backoff;;) {
    // Read the clock first, so that a thread that was descheduled polls once more before it times
    // out.
    const auto now = Clock::now();
    if (const auto completion = poll()) return *completion;
    registers_.throw_if_abandoned();
    now - start < between_checks ? cpu_relax() : backoff.pause();
    if (now < next_check) continue;
    next_check = now + between_checks;
    registers_.check_health();
    if (now - start < registers_.command_timeout()) continue;
    registers_.abandon(
        ErrorKind::timeout,
        fmt::format("no command on queue {} completed within {} s", id_,
                    std::chrono::duration<double>(registers_.command_timeout()).count()));
  }
}

void Queue::fail_unknown(std::uint16_t command_id) {
  registers_.abandon(
      ErrorKind::controller,
      fmt::format("it completed command {} on queue {}, which was not in flight", command_id, id_));
}

void Queue::drain() noexcept {
  try {
    wait_all([](const Completion&) {});
  } catch (const Error&) {
    // The controller has been stopped, and its next user will get the error.
  }
}

}  // namespace sluice::detail::nvme
