#include "device_io/kernel_session.hpp"

#include <algorithm>
#include <bit>

#include "base/fail.hpp"
#include "nvme/status.hpp"

namespace sluice::detail {
namespace {

const KernelOptions& require_valid(const KernelOptions& options) {
  require_at_most("depth", options.depth, max_kernel_depth);
  require_at_most("round_bytes", options.round_bytes, 64 * mib);
  require_at_most("threads", options.threads, max_threads);
  if (options.timeout.count() <= 0 || options.timeout > std::chrono::hours(1))
    fail(ErrorKind::invalid_argument, "the timeout must lie between a millisecond and an hour");
  return options;
}

}  // namespace

KernelSession::KernelSession(std::shared_ptr<StorageState> storage, Stream stream, ConstSpan memory,
                             bool writable, const KernelOptions& options)
    : storage_(std::move(storage)),
      device_(Device::of(stream)),
      device_space_(space_with(stream.backend, MemoryKind::device)),
      memory_space_(memory.space()),
      memory_owner_(buffer_around(memory)),
      rings_(*storage_, device_, require_valid(options)) {
  const DeviceScope scope(device_);
  NvmeDrive& target = rings_.target();
  set_.ring_count = rings_.count();
  set_.bounce_bytes = rings_.bounce_bytes();
  set_.timeout_nanoseconds =
      static_cast<std::uint64_t>(std::chrono::nanoseconds(options.timeout).count());
  for (int shift = 0; const nvme::Duration delay : controller().retry_delays()) {
    set_.retry_delays |= static_cast<std::uint64_t>(delay / std::chrono::milliseconds(100))
                         << std::exchange(shift, shift + 16);
  }
  set_.target_size = std::min(target.size(), storage_->volume.size());
  set_.namespace_id = target.namespace_id();
  set_.block_shift = static_cast<std::uint32_t>(std::countr_zero(target.block_size()));
  set_.largest_command =
      std::min({max_bytes_per_team_command, set_.bounce_bytes, controller().largest_transfer()});
  set_.servers = &rings_;
  set_.lend_thread = [](void* rings, std::uint32_t ring) {
    static_cast<KernelRings*>(rings)->lend_thread(ring);
  };
  set_.generation_now = [] { return process_generation.load(std::memory_order_relaxed); };
  set_.generation = process_generation;
  set_.can_read = writable;
  set_.memory_start = address_of(memory.data());
  set_.memory_size = memory.size();
  set_.own_bus = place_on_device(rings_.mapping());
  set_.own_bus.start = rings_.kernel_address(set_.own_bus.start);
  // Read one block to check that DMA data arrives, as a host thread does before its first read.
  if (std::byte first{}; target.traits().needs_mapping && set_.target_size > 0)
    target.move({Direction::read, &first, 1, 0});
  if (memory.size() > 0 && device_.runtime->is_coherent_in_kernels()) map_memory(memory, writable);
  lay_out_rings();
}

KernelSession::~KernelSession() {
  try {
    // This also tells commit() the outcome of writes that no finish() has followed.
    if (is_collected_at_end_ && !final_failure_) collect(Trigger::end);
  } catch (const std::exception& error) {
    print_warning(std::string("a KernelReader that nobody finished failed: ") + error.what());
  }
  // Close the rings before the mappings are destroyed, since a kernel may have left commands in
  // flight.
  rings_.close();
}

template <class Value>
Value* KernelSession::place_on_device(std::span<const Value> values) {
  const Buffer& buffer = on_device_.emplace_back(device_space_, values.size_bytes());
  copy(buffer.data(), values.data(), values.size_bytes());
  return reinterpret_cast<Value*>(buffer.data());
}

nvme::BusMap KernelSession::place_on_device(const nvme::DmaMapping& mapping) {
  nvme::BusMap map = mapping.bus_map();
  if (map.pages != nullptr) map.pages = place_on_device(mapping.pages());
  return map;
}

/// It is not an error if the controller cannot access the memory. The teams then use bounce
/// buffers, and the receipt says so.
void KernelSession::map_memory(ConstSpan memory, bool writable) {
  NvmeDrive& target = rings_.target();
  if (&target == storage_->volume.sole_drive()) held_ = storage_->registered_buffer(memory);
  if (!held_ && unavailable_reason([&] {
        prepared_ = target.prepare(memory, writable ? Access::read_write : Access::read_only);
      })) {
    return;
  }
  PreparedBuffer* prepared = held_ ? held_->prepared.get() : prepared_.get();
  set_.reads_in_place = set_.writes_in_place = true;
  set_.memory_bus = place_on_device(NvmeDrive::mapping_of(prepared));
  in_place_route_ = target.in_place_route(prepared);
  if (!prepared->is_in_device()) return;
  peer_ = Device::owning(memory);
  prepare_ordering_read(memory.space());
}

/// The ordering read starts just before the end of a page, so it spans three pages and needs a PRP
/// list. The list is in the GPU's memory.
void KernelSession::prepare_ordering_read(Space space) {
  const auto size = static_cast<std::uint32_t>(round_up(nvme::page_bytes + 8, set_.block_size()));
  if (size > std::min<std::uint64_t>(controller().largest_transfer(), set_.target_size))
    fail(ErrorKind::unavailable, "{} cannot read the {} bytes that order its data for a kernel",
         rings_.target().name(), size);
  std::vector<std::uint64_t> list(nvme::entries_per_list_page);
  constexpr std::size_t used_bytes = 2 * list_entries_per_command * sizeof(std::uint64_t);
  const Buffer& memory = on_device_.emplace_back(space, used_bytes);
  ordering_list_ = rings_.target().prepare(memory, Access::read_only);
  const std::uint64_t list_bus =
      NvmeDrive::mapping_of(ordering_list_.get())(address_of(memory.data()));
  nvme::Submission entry;
  nvme::set_prps(entry, address_of(rings_.sink()) + nvme::page_bytes - 4, size, rings_.mapping(),
                 list.data(), [&](std::uintptr_t) { return list_bus; });
  copy_and_wait(Device::owning(memory), memory.data(), list.data(), used_bytes);
  set_.ordering_read = {size >> set_.block_shift, entry.prp1, entry.prp2};
}

void KernelSession::lay_out_rings() {
  const Buffer& commands =
      on_device_.emplace_back(device_space_, sizeof(TeamCommand) * rings_.depth() * rings_.count());
  for (std::uint32_t index = 0; index < rings_.count(); ++index) {
    ring_states_.push_back(rings_.ring(index));
    ring_states_.back().commands =
        reinterpret_cast<TeamCommand*>(commands.data()) + std::size_t{index} * rings_.depth();
  }
  set_.rings = place_on_device<TeamRing>(ring_states_);
  set_.failure = place_on_device<RingFailure>(std::vector<RingFailure>(1));
  set_.edge_flags = rings_.edge_flags();
  if (set_.edge_flags == nullptr) return;
  set_.edge_party = rings_.edge_party();
  set_.edge_locks = place_on_device<std::uint32_t>(std::vector<std::uint32_t>(edge_lock_count));
}

void KernelSession::require_own() const {
  if (!set_.is_inherited()) return;
  fail(
      ErrorKind::unavailable,
      "a KernelReader or a CachedArray belongs to the process that made it, not to a forked child");
}

const RingSet& KernelSession::begin() {
  if (final_failure_) throw Error(*final_failure_);
  controller().registers().throw_if_abandoned();
  if (peer_) {
    PeerDmaCheck& dma_check = rings_.target().peer_dma_check();
    dma_check.require_no_failed_check(*peer_);
    // A kernel cannot verify its first write, so writes bounce until the host has verified one.
    set_.writes_in_place = dma_check.has_verified_writing(*peer_);
  }
  auto& ledger = storage_->writes;
  set_.can_write = storage_->mode != Mode::read && !(ledger && ledger->is_committed());
  if (set_.can_write && ledger && !writes_) writes_.emplace(*ledger);
  if (WatchedMedium* medium = rings_.medium()) {
    // Do not restart the watch while kernels may be running with an earlier handle.
    if (!has_given_handle_) medium->start_watching();
    medium->disable_mapping_if_unsafe();
  }
  has_given_handle_ = true;
  rings_.wake();
  return set_;
}

Receipt KernelSession::collect(Trigger trigger) {
  if (final_failure_) throw Error(*final_failure_);
  has_given_handle_ = false;
  wait_unless_concurrent(memory_space_, device_);
  RingFailure failure;
  copy(&failure, set_.failure, sizeof failure);
  copy(ring_states_.data(), set_.rings, ring_states_.size() * sizeof(TeamRing));
  if (failure.writes_were_tried != 0) controller().writes().note();
  try {
    const Receipt receipt = take_outcome(failure, trigger);
    end_writes(true);
    return receipt;
  } catch (...) {
    end_writes(failure.writes_were_tried == 0);
    throw;
  }
}

void KernelSession::end_writes(bool harmless) {
  if (writes_ && harmless) writes_->mark_harmless();
  writes_.reset();
}

Receipt KernelSession::take_outcome(const RingFailure& failure, Trigger trigger) {
  if (failure.controller_lost != 0) {
    try {
      controller().registers().check_health();
      controller().registers().abandon(
          ErrorKind::timeout, fmt::format("a kernel got no valid answer within {} s",
                                          static_cast<double>(set_.timeout_nanoseconds) / 1e9));
    } catch (const Error& error) {
      give_up(error);
    }
  }
  Receipt receipt;
  const DriveTraits& traits = rings_.target().traits();
  for (TeamRing& ring : ring_states_) {
    if (ring.open_tickets != 0) {
      give_up({ErrorKind::invalid_argument,
               "a kernel ended without waiting for a ticket; make a new KernelReader"});
    }
    ring.taken_over_status = 0;
    receipt.add(in_place_route_, std::exchange(ring.bytes_in_place, 0));
    receipt.add(traits.staged, ring.bytes_bounced);
    receipt.add_bounced(std::exchange(ring.bytes_bounced, 0));
  }
  if (!traits.served_by_cpu) receipt.add_uncached(receipt.bytes());
  copy(set_.rings, ring_states_.data(), ring_states_.size() * sizeof(TeamRing));
  if (failure.status != 0 || failure.writes_were_tried != 0) {
    const RingFailure none;
    copy(set_.failure, &none, sizeof none);
  }
  std::string cause;
  if (WatchedMedium* medium = rings_.medium()) {
    cause = medium->take_failure();
    // A change to the file after the last finish() is not a failure of this reader.
    if (trigger == Trigger::finish || receipt.bytes() > 0 || failure.status != 0)
      medium->require_full_size();
    if (receipt.bytes() > 0) medium->require_untruncated();
  }
  if (failure.status != 0) fail_as(failure, cause);
  return receipt;
}

void KernelSession::give_up(const Error& error) {
  rings_.close();
  final_failure_ = error;
  // A kernel that still has a handle must not ring the doorbells of deleted queues.
  for (TeamRing& ring : ring_states_) ring.lease = lease_closed;
  const RingFailure lost{.controller_lost = 1};
  copy(set_.rings, ring_states_.data(), ring_states_.size() * sizeof(TeamRing));
  copy(set_.failure, &lost, sizeof lost);
  throw Error(error);
}

void KernelSession::fail_as(const RingFailure& failure, const std::string& cause) const {
  const std::string what = fmt::format("{} {} bytes at offset {} of {} in a kernel",
                                       failure.reads != 0 ? "read" : "write", failure.range.size,
                                       failure.range.offset, storage_->volume.name());
  switch (static_cast<KernelStatus>(failure.status)) {
    case KernelStatus::outside_target:
      fail(ErrorKind::out_of_range, "cannot {}: it holds only {} bytes", what, set_.target_size);
    case KernelStatus::outside_memory:
      fail(ErrorKind::invalid_argument,
           "cannot {}: the tile has gaps, or is not inside the KernelReader's View", what);
    case KernelStatus::read_only:
      fail(ErrorKind::invalid_argument, "cannot {}: {}", what,
           failure.reads != 0 ? "the KernelReader's View is constant"
                              : "it was opened for reading only, or is committed");
    default:
      nvme::fail_status(cause.empty() ? what : fmt::format("{} ({})", what, cause),
                        static_cast<std::uint16_t>(failure.nvme_status));
  }
}

KernelService::KernelService(Stream stream, const Storage& storage, ConstSpan memory, bool writable,
                             const KernelOptions& options)
    : session_(translate_exceptions([&] {
        require_at_most("rings", options.rings, max_kernel_rings);
        return make_for_this_process<KernelSession>(storage.state(), stream, memory, writable,
                                                    options);
      })) {}
KernelService::~KernelService() = default;

const RingSet& KernelService::rings() {
  session_->require_own();
  return *translate_exceptions([&] { return &session_->begin(); });
}

Receipt KernelService::collect() {
  session_->require_own();
  return translate_exceptions([&] { return session_->collect(); });
}

}  // namespace sluice::detail
