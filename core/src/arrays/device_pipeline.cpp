// The GPU pipeline. Each batch is transferred between the storage and scratch memory on the GPU,
// and kernels run its stages. Two threads drive one batch each, so that the drive, the workers and
// PCIe start on the next batch while the previous one finishes.

#include "arrays/chunk_batch.hpp"
#include "arrays/pipeline.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

constexpr unsigned driver_threads = 2;

/// Thrown to abandon the GPU pipeline when scratch memory runs out. The CPU pipeline then redoes
/// all of the work.
struct NoScratch : std::exception {};

class DeviceWorker {
 public:
  DeviceWorker(Device device, const DeviceStages& stages, const BatchTransfer::Settings& settings,
               StageResults& results)
      : device_(device), stages_(stages), settings_(settings), results_(results) {}

  /// The batch may still be in flight on return.
  Receipt read(Batch batch) {
    InFlight& next = admit(std::move(batch));
    const Receipt receipt = next.transfer.start(next.batch, next.scratch->data(), settings_);
    advance();
    return receipt;
  }

  void finish_reads() {
    for (InFlight& one : in_flight_) {
      if (!one.stream) launch(one);
    }
    for (; !in_flight_.empty(); in_flight_.pop_front()) review(in_flight_.front());
  }

  Receipt write(Batch batch) {
    InFlight& next = admit(std::move(batch));
    launch(next);
    review(next);
    const Receipt receipt = next.transfer.start(next.batch, next.scratch->data(), settings_);
    next.transfer.settle();
    in_flight_.clear();
    return receipt;
  }

 private:
  /// The order of the members matters: each is destroyed before the memory that it uses.
  struct InFlight {
    Batch batch;
    std::unique_ptr<Scratch> scratch;
    BatchTransfer transfer;
    /// Set once the batch's kernels have been launched.
    std::optional<CopyStream> stream;
  };

  InFlight& admit(Batch batch) {
    auto scratch =
        await_scratch(device_, batch.scratch_bytes(), settings_.context, [this] { advance(); });
    if (!scratch) throw NoScratch();
    InFlight& next = in_flight_.emplace_back();
    next.batch = std::move(batch);
    next.scratch = std::move(scratch);
    return next;
  }

  /// Advances every batch in flight as far as it can go without blocking.
  void advance() {
    for (auto one = in_flight_.begin(); one != in_flight_.end();) {
      if (one->stream && one->stream->reached()) {
        review(*one);
        one = in_flight_.erase(one);
        continue;
      }
      if (!one->stream && one->transfer.has_settled()) {
        launch(*one);
        one->stream->mark(0);
      }
      ++one;
    }
  }

  void launch(InFlight& one) {
    one.transfer.settle();
    launch_stages(stages_, settings_.direction, one.batch, one.scratch->data(),
                  one.stream.emplace(device_).enqueueing());
  }

  void review(InFlight& one) {
    found_.resize(one.batch.results);
    if (!found_.empty()) {
      one.stream->copy(found_.data(), one.scratch->data() + one.batch.results_offset(),
                       one.batch.results_bytes());
    }
    one.stream->finish();
    results_.review(one.batch, found_.data());
  }

  const Device device_;
  const DeviceScope scope_{device_};
  const DeviceStages& stages_;
  const BatchTransfer::Settings& settings_;
  StageResults& results_;
  std::vector<std::uint64_t> found_;
  std::list<InFlight> in_flight_;
};

}  // namespace

std::unique_ptr<Scratch> await_scratch(Device device, std::size_t size,
                                       const RequestContext& context,
                                       const std::function<void()>& meanwhile) {
  for (Backoff backoff;; backoff.pause()) {
    context.require_not_cancelled();
    bool is_worth_waiting = false;
    auto scratch = Scratch::borrow(device, size, Scratch::Lifetime::brief, &is_worth_waiting);
    if (scratch || !is_worth_waiting) return scratch;
    meanwhile();
  }
}

void prefetch_managed(std::span<BoxPlan* const> plans) {
  for (const BoxPlan* plan : plans) {
    const StridedMemory& memory = plan->memory;
    if (kind_of(memory.space) == MemoryKind::managed)
      CopyStream(memory.device).prefetch(memory.data, memory.layout.reach(), memory.device.index);
  }
}

std::optional<DeviceStages> kernels_for(std::span<BoxPlan* const> plans,
                                        const Batcher::Limits& limits) {
  // On a GPU without concurrent managed access, a running kernel would make the program's own host
  // accesses to managed memory fault.
  const bool can_serve = std::ranges::all_of(plans, [&](const BoxPlan* plan) {
    return Batcher::fits(*plan, limits) &&
           !lacks_concurrent_access(plan->memory.space, plan->memory.device);
  });
  return can_serve ? DeviceStages::of(plans.front()->memory.device) : std::nullopt;
}

void launch_stages(const DeviceStages& stages, Direction direction, const Batch& batch,
                   std::byte* scratch, StreamHandle stream) {
  std::uint64_t* results = batch.results_in(scratch);
  if (batch.can_find_faults) {
    batch.pieces.front().plan->memory.device.runtime->fill(results, std::byte{0xff},
                                                           batch.results_bytes(), stream);
  }
  if (batch.ranges) {
    const ChunkDecoding decoding(batch, scratch);
    stages.launch(decoding.placements, stream);
    stages.launch(Kernel::inflate_blocks, decoding.inflations, stream);
  }
  stages.launch(batch.stages(direction, scratch, results), stream);
}

std::optional<Receipt> run_on_device(std::span<BoxPlan* const> plans,
                                     BatchTransfer::Settings settings) try {
  const Device device = plans.front()->memory.device;
  const DeviceScope scope(device);
  const Batcher::Limits limits = Batcher::limits_for_device(Scratch::largest, settings.options);
  const auto stages = kernels_for(plans, limits);
  if (!stages) return std::nullopt;
  prefetch_managed(plans);
  Batcher batcher(plans, limits);
  unsigned& threads = settings.options.threads;
  const unsigned drivers =
      threads == 1 || batcher.count() == 1 || plans.front()->is_decoded() ? 1 : driver_threads;
  threads /= drivers;
  settings.space = space_with(backend_of(settings.space), MemoryKind::device);
  StageResults results(settings.direction, plans, settings.reaches_drive);
  const Receipt receipt =
      share_batches(batcher, {drivers, *settings.context.node, settings.request_bytes, true}, [&] {
        DeviceWorker worker(device, *stages, settings, results);
        const bool reads = settings.direction == Direction::read;
        Receipt own;
        while (auto batch = batcher.next())
          own += reads ? worker.read(std::move(*batch)) : worker.write(std::move(*batch));
        worker.finish_reads();
        return own;
      });
  results.require_all_fit();
  return receipt;
} catch (const NoScratch&) {
  return std::nullopt;
} catch (const UndecodedChunk&) {
  // Fall back to the CPU. It needs no side index, so it can tell whether the values themselves are
  // damaged.
  return std::nullopt;
}

}  // namespace sluice::detail
