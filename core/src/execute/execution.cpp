#include "execute/execution.hpp"

#include "execute/executors.hpp"
#include "memory/copy_stream.hpp"
#include "plan/planner.hpp"

namespace sluice::detail {

void Execution::require_path() {
  if (is_always_possible(transfer.options)) return;
  Probe probe(storage, transfer, segments().whole(), device, node);
  detail::require_path(transfer, probe);
}

Receipt Execution::move(Extent part) {
  std::optional<DeviceScope> scope;
  if (transfer.space != Space::host) scope.emplace(device);
  has_read_mapping.store(false, std::memory_order_relaxed);
  for (RuledOut ruled_out;;) {
    Probe probe(storage, transfer, part, device, node);
    const Plan plan = make_plan(transfer, part, probe, ruled_out);
    const Step* step = plan.begin();
    try {
      Receipt receipt = run(*step, probe);
      while (++step != plan.end()) receipt += run(*step, probe);
      return receipt;
    } catch (const Error& error) {
      ring_user.reset();
      if (error.kind() != ErrorKind::unavailable || !step->is_optional) throw;
      rule_out(*step, volume().traits(), ruled_out);
    }
  }
}

Receipt Execution::run(const Step& step, Probe& probe) {
  // In the order of `Executor`.
  static constexpr std::array executors{run_plain,       run_cpu_copy, run_queued,    run_staged,
                                        run_device_copy, run_vendor,   run_each_range};
  if (ring_user) settle();
  require_not_cancelled();
  // A copy from a Registration's mapping lets the next task start only after enqueueing its copies,
  // which keeps requests in order.
  const bool is_registered_copy =
      step.executor == Executor::device_copy && step.access == AccessMethod::registered_mapping;
  if (step.threads == 1 && !is_registered_copy) let_next_task_start();
  if (step.is_from_mapping()) has_read_mapping.store(true, std::memory_order_relaxed);
  Receipt receipt = executors[static_cast<std::size_t>(step.executor)](*this, step, probe);
  if (step.is_bounced) receipt.add_bounced(step.part.size);
  return receipt;
}

void Execution::settle() {
  if (!ring_user) return;
  const std::optional<Error> failure = ring_user->wait_for_copies();
  ring_user.reset();
  if (failure) throw Error(*failure);
}

void Execution::prefetch() const {
  if (!transfer.reads() || transfer.options.path == Path::naive) return;
  const DeviceScope scope(device);
  CopyStream stream(device);
  if (const Places& places = segments().places; places.rows != nullptr) {
    stream.prefetch(places.origin, places.reach, device.index);
  } else {
    segments().for_each_place(segments().whole(), [&](Extent place, std::byte* memory) {
      stream.prefetch(memory, place.size, device.index);
    });
  }
  stream.finish();
}

Receipt Execution::receipt(Extent part, IoMode mode, const PreparedBuffer* buffer) const {
  if (mode == IoMode::queued_in_place && transfer.purpose == Purpose::through_buffer)
    mode = IoMode::queued_through_buffer;
  // The offsets of the ranges matter only if the route can differ between ranges.
  if (volume().has_one_route(mode))
    return volume().receipt(transfer.direction, {0, part.size}, mode, buffer);
  Receipt sum;
  segments().for_each_range(part, [&](std::uint64_t, Extent range) {
    sum += volume().receipt(transfer.direction, range, mode, buffer);
  });
  return sum;
}

}  // namespace sluice::detail
