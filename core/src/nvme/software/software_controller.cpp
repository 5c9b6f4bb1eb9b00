// The software controller's registers and rings (NVMe specification, sections 3.1 and 4.1).

#include "nvme/software/software_controller.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/cpu_cache.hpp"
#include "base/sizes.hpp"
#include "nvme/software/start.hpp"
#include "nvme/software/statuses.hpp"

namespace sluice::detail::nvme {
namespace {

// Indices of 32-bit registers.
enum : std::size_t {
  cap_low = 0,
  cap_high = 1,
  version = 2,
  cc = 5,
  csts = 7,
  aqa = 9,
  asq = 10,
  acq = 12
};

// A bus address normally equals the host address. `scatters_pages` sets a marker bit, and swaps
// each page with a nearby page.
constexpr std::uint64_t scattered_mark = std::uint64_t{1} << 62;
constexpr std::uint64_t scattered_bits = scattered_mark | std::uint64_t{5} << 12;

bool asks_for_shutdown(std::uint32_t configuration) { return (configuration >> 14 & 3) != 0; }

}  // namespace

std::unique_ptr<Transport> software_transport(SoftwareSettings settings) {
  return std::make_unique<SoftwareController>(std::move(settings));
}

SoftwareController::SoftwareController(SoftwareSettings settings)
    : settings_(std::move(settings)),
      pacer_(settings_.bytes_per_second),
      queues_(settings_.io_queues + 1) {
  const std::size_t words = settings_.doorbell_bytes() / sizeof(std::uint32_t);
  std::byte* first = settings_.doorbell_memory;
  if (first == nullptr)
    first = doorbell_memory_.emplace(Pages::anonymous(settings_.doorbell_bytes())).data();
  doorbells_ = {reinterpret_cast<std::uint32_t*>(first), words};
}

std::uint64_t SoftwareController::io_commands_served() const {
  std::uint64_t served = 0;
  for (std::size_t queue = 1; queue < queues_.size(); ++queue) served += queues_[queue].served;
  return served;
}

std::uint32_t SoftwareController::read_register(std::size_t offset) {
  switch (offset / 4) {
    // Queues must be contiguous, and getting ready takes at most one unit of 500 ms.
    case cap_low: return (settings_.queue_entries - 1) | 1U << 16 | 1U << 24;
    // The NVM command set, and pages of 4 KiB only.
    case cap_high: return settings_.doorbell_stride_power | 1U << 5;
    case version: return 0x00010400;
    case csts:
      return (enabled_ ? 1U : 0) | (broken_ ? 2U : 0) |
             (asks_for_shutdown(registers_[cc]) ? 2U << 2 : 0);
    default: return offset / 4 < registers_.size() ? registers_[offset / 4].load() : 0;
  }
}

void SoftwareController::write_register(std::size_t offset, std::uint32_t value) {
  if (offset / 4 < registers_.size()) registers_[offset / 4] = value;
  if (offset / 4 == cc) configure(value);
}

void SoftwareController::configure(std::uint32_t value) {
  if ((value & 1) == 0) return disable();
  if (enabled_) {
    if (asks_for_shutdown(value)) (void)flush_all();
    return;
  }
  const auto ring_at = [&](std::size_t index, std::uint32_t size_field) {
    const std::uint64_t address = registers_[index] | std::uint64_t{registers_[index + 1]} << 32;
    if (address == 0 || address % 4096 != 0 || (size_field & 0xfff) == 0) broken_ = true;
    return Ring{reinterpret_cast<std::uint32_t*>(memory_at(address)), (size_field & 0xfff) + 1};
  };
  // The NVM command set, 4 KiB pages, round robin, and entries of 64 and 16 bytes.
  broken_ = (value & 0xff3ff0) != 0x460000;
  for (Rings& rings : queues_) rings.submissions = rings.completions = {};
  std::fill(doorbells_.begin(), doorbells_.end(), 0);
  queues_[0].submissions = ring_at(asq, registers_[aqa]);
  queues_[0].completions = ring_at(acq, registers_[aqa] >> 16);
  queues_[0].phase = 1;
  enabled_ = !broken_;
}

// A serving thread sets `being_served` and then reads `enabled_`. This function clears `enabled_`
// and then reads `being_served`. All of these accesses are sequentially consistent, so no command
// is in progress when it returns.
void SoftwareController::disable() noexcept {
  enabled_ = false;
  for (const Rings& rings : queues_) {
    while (rings.being_served) std::this_thread::yield();
  }
}

std::byte* SoftwareController::memory_at(std::uint64_t bus_address) {
  if ((bus_address & scattered_mark) != 0) bus_address ^= scattered_bits;
  return reinterpret_cast<std::byte*>(bus_address);  // NOLINT(performance-no-int-to-ptr)
}

DmaMapping SoftwareController::map_contiguous(std::byte* /*memory*/, std::size_t /*size*/) {
  return {0, 0};
}

DmaMapping SoftwareController::map(const std::byte* memory, std::size_t size, Access /*access*/) {
  if (!settings_.scatters_pages) return {0, 0};
  const std::uintptr_t start = round_down(address_of(memory), 4096);
  std::vector<std::uint64_t> pages;
  for (std::uint64_t page = start; page < address_of(memory) + size; page += 4096) {
    pages.push_back(page ^ scattered_bits);
  }
  return {start, std::move(pages)};
}

bool SoftwareController::try_serve(std::uint16_t queue) {
  Rings& rings = queues_[queue];
  if (rings.being_served.exchange(true)) return false;
  const std::uint64_t before = rings.served;
  // The mapping may change while no command is in flight, so read it only if there are commands.
  const auto has_commands_for_a_mapping = [&] {
    return __atomic_load_n(&doorbell(queue, false), __ATOMIC_ACQUIRE) !=
               rings.submissions.position &&
           settings_.namespaces.front().medium->mapping.data != nullptr;
  };
  if (enabled_ && !broken_ && rings.submissions.memory != nullptr) {
    if (pacer_.is_limited()) {
      serve<true, false>(queue, rings);
    } else if (queue != 0 && has_commands_for_a_mapping()) {
      serve<false, true>(queue, rings);
    } else {
      serve<false, false>(queue, rings);
    }
    rings.taken_up_to.store(rings.submissions.position, std::memory_order_relaxed);
  }
  const bool took = rings.served != before;
  rings.being_served.store(false, std::memory_order_release);
  return took;
}

inline SoftwareController::Result SoftwareController::execute(std::uint16_t queue, Dwords command,
                                                              LastNamespace& last) {
  // Fused operations and SGLs are not supported.
  if ((command[0] & 0xff00) != 0) [[unlikely]]
    return {statuses::invalid_field};
  if (command[1] != last.id) [[unlikely]] {
    if (queue == 0) return run_admin(command);
    const SoftwareNamespace* space = find_namespace(command[1]);
    if (space == nullptr) return {statuses::invalid_namespace};
    last = {space, space->id};
  }
  // Transfers are placed out of line: a transfer is long enough to hide the jump, and a Flush is
  // not.
  if ((command[0] & 0xff) != 0) [[unlikely]]
    return {transfer(command, *last.space)};
  if (writes_done_ != writes_flushed_) [[unlikely]]
    return {flush_all()};
  return {};
}

template <bool is_paced, bool looks_ahead>
void SoftwareController::serve(std::uint16_t queue, Rings& rings) {
  // Acquire: the host has finished with the entries that these doorbells submit or release.
  const std::uint32_t tail = __atomic_load_n(&doorbell(queue, false), __ATOMIC_ACQUIRE);
  const std::uint32_t host_head = __atomic_load_n(&doorbell(queue, true), __ATOMIC_ACQUIRE);
  Ring& in = rings.submissions;
  Ring& out = rings.completions;
  if (tail >= in.entries || host_head >= out.entries) {
    broken_ = true;
    return;
  }

  rings.taken_up_to.store(tail, std::memory_order_relaxed);

  LastNamespace last;
  // Commands are served in runs. A run ends where a ring wraps, the submissions end, or the
  // completion ring is full. The last slot is a separate run, so that the reported head only
  // increases within a run.
  for (;;) {
    const std::uint32_t head = in.position;
    const std::uint32_t last_free = (host_head == 0 ? out.entries : host_head) - 1;
    const std::uint32_t count =
        std::min((tail >= head ? tail : std::max(in.entries - 1, head + 1)) - head,
                 (last_free >= out.position ? last_free : out.entries) - out.position);
    if (count == 0) return;
    Dwords command = in.memory + std::size_t{16} * head;
    if (looks_ahead) {
      prefetch_bytes(reinterpret_cast<const std::byte*>(command), std::size_t{64} * count);
      // No earlier work hides the latency of the first command's data, so prefetch a whole page of
      // it.
      prefetch_data(command, 4096);
      for (std::size_t i = 1; i < std::min(count, ranges_ahead); ++i)
        prefetch_data(command + 16 * i);
    }
    std::uint32_t* entry = out.memory + std::size_t{4} * out.position;
    const std::uint32_t phase_tag = rings.phase << 16;
    const std::uint32_t next_head_and_queue =
        (head + 1 == in.entries ? 0 : head + 1) | std::uint32_t{queue} << 16;
    std::uint32_t taken = 0;
    for (; taken < count; command += 16) {
      if (is_paced && queue != 0 &&
          !pacer_.is_due(rings.pacing, bytes_of(command),
                         (tail + in.entries - head - taken) % in.entries))
        break;
      if (looks_ahead && taken + ranges_ahead < count) prefetch_data(command + 16 * ranges_ahead);
      const std::uint32_t id = command[0] >> 16;
      const Result outcome = execute(queue, command, last);
      ++taken;
      const std::uint64_t result = outcome.result;
      std::memcpy(entry, &result, sizeof result);
      entry[2] = next_head_and_queue + taken - 1;
      // Release: the data and the rest of the entry come before the phase tag.
      __atomic_store_n(&entry[3], id | phase_tag | outcome.status << 17, __ATOMIC_RELEASE);
      entry += 4;
    }
    rings.served += taken;
    in.position = head + taken == in.entries ? 0 : head + taken;
    out.position += taken;
    if (out.position == out.entries) {
      out.position = 0;
      rings.phase ^= 1;
    }
    if (taken < count) return;
  }
}

}  // namespace sluice::detail::nvme
