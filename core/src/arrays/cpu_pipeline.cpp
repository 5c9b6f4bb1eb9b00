// The CPU pipeline. Each thread transfers one batch and runs its stages while the bytes are in its
// core's cache. For chunks that only the CPU can decode, a GPU still runs the other stages.

#include "arrays/cpu_stages.hpp"
#include "arrays/pipeline.hpp"
#include "formats/chunk_reader.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

/// A small request uses smaller batches, down to this size, so that all threads get work.
constexpr std::size_t smallest_batch = 256 * kib;
constexpr std::size_t cached_batch = 1 * mib;
/// A transposition needs long rows in both the source and the destination.
constexpr std::size_t transposed_batch = 2 * mib;
constexpr std::size_t decoded_batch = 16 * mib;
constexpr std::size_t usual_row = 512;
/// A GPU's copy engine is slow on shorter rows.
constexpr std::size_t row_for_copy_engine = 2 * kib;
/// A drive is slower than any copy, so it gets long runs in the file and short rows in memory.
constexpr Tiling::Size size_for_drive{8 * mib, 128};
/// A batch of this size fits into a small block of scratch memory.
constexpr Tiling::Size size_for_kernels{2 * mib - 64 * kib, 64};
/// The limit on the total size of the chunks that all threads decode at once.
constexpr std::size_t max_decoded_bytes = 1 * gib;
/// These threads mostly wait for the drive.
constexpr unsigned min_threads_for_drive = 4;
constexpr unsigned max_threads_for_drive = 8;

Batcher::Limits limits_for_cpu(const BoxPlan& first, const BatchTransfer::Settings& settings,
                               unsigned threads, bool has_kernels) {
  const std::size_t row = is_host_memory(first.memory.space) ? usual_row : row_for_copy_engine;
  const std::size_t share = std::max(smallest_batch, settings.request_bytes / threads / 2);
  Batcher::Limits limits{{std::min(share, cached_batch), row},
                         {std::min(2 * share, transposed_batch), row},
                         ~std::size_t{0},
                         true};
  // Filtered chunks keep the small batches, so that every thread gets some chunks to decode.
  if (settings.reaches_drive && !(first.table && first.stored.grid->has_filters))
    limits.in_order = limits.transposed = size_for_drive;
  if (has_kernels) limits.in_order = limits.transposed = size_for_kernels;
  if (settings.options.piece != 0)
    limits.in_order.bytes = limits.transposed.bytes = settings.options.piece;
  if (first.is_decoded()) limits.in_order = limits.transposed = {decoded_batch, row};
  return limits;
}

unsigned threads_for_cpu(const BoxPlan& first, const BatchTransfer::Settings& settings) {
  if (first.is_decoded()) return 1;
  if (settings.options.threads != 0) return settings.options.threads;
  const unsigned usual = default_threads(*settings.context.node);
  if (!settings.reaches_drive) return usual;
  return settings.direction == Direction::read
             ? std::max(usual, min_threads_for_drive)
             : std::clamp(usual, min_threads_for_drive, max_threads_for_drive);
}

class CpuWorker {
 public:
  CpuWorker(const BatchTransfer::Settings& settings, const std::optional<DeviceStages>& kernels,
            StageResults& results)
      : settings_(settings), kernels_(kernels), results_(results) {}

  Receipt run(const Batch& batch) {
    std::byte* buffer = buffer_.ensure_size(batch.buffer_bytes);
    const bool reads = settings_.direction == Direction::read;
    if (!reads) run_stages(batch, buffer);
    Receipt receipt;
    if (batch.pieces.front().plan->table) {
      for (const Piece& piece : batch.pieces) receipt += decode_chunks(batch, piece, buffer);
    } else {
      BatchTransfer transfer;
      receipt = transfer.start(batch, buffer, settings_);
      transfer.settle();
    }
    if (reads) run_stages(batch, buffer);
    return receipt;
  }

 private:
  Receipt decode_chunks(const Batch& batch, const Piece& piece, std::byte* buffer) {
    const BoxPlan& plan = *piece.plan;
    Receipt receipt;
    const auto fetch = [&](const ChunkRanges& ranges) {
      std::byte* stored = stored_.ensure_size(ranges.bytes);
      BatchTransfer transfer;
      receipt = transfer.start_buffered(segments_of(ranges, stored, settings_.space), *plan.storage,
                                        batch, settings_);
      transfer.settle();
      return stored;
    };
    const std::uint64_t cached =
        reader_.read(*plan.stored.grid, *plan.table, piece.box, piece.values(buffer), fetch);
    receipt.add(Route::decoded, cached);
    return receipt;
  }

  void run_stages(const Batch& batch, std::byte* buffer) {
    found_.resize(batch.results);
    if (!kernels_ || !run_kernels(batch, buffer))
      stages_.run(settings_.direction, batch, buffer, found_.data());
    results_.review(batch, found_.data());
  }

  /// Runs the stages on the GPU. Returns false if the GPU has no scratch memory for them.
  bool run_kernels(const Batch& batch, const std::byte* buffer) {
    const Device device = batch.pieces.front().plan->memory.device;
    const DeviceScope scope(device);
    if (batch.scratch_bytes() > Scratch::largest) return false;
    const auto scratch = await_scratch(device, batch.scratch_bytes(), settings_.context, [] {});
    if (!scratch) return false;
    CopyStream stream(device);
    stream.copy(scratch->data(), buffer, batch.buffer_bytes);
    launch_stages(*kernels_, Direction::read, batch, scratch->data(), stream.enqueueing());
    if (!found_.empty())
      stream.copy(found_.data(), batch.results_in(scratch->data()), batch.results_bytes());
    stream.finish();
    return true;
  }

  const BatchTransfer::Settings& settings_;
  const std::optional<DeviceStages>& kernels_;
  StageResults& results_;
  GrowingBuffer buffer_{settings_.space};
  GrowingBuffer stored_{settings_.space};
  ChunkReader reader_;
  CpuStages stages_;
  std::vector<std::uint64_t> found_;
};

std::optional<DeviceStages> kernels_after_decoding(std::span<BoxPlan* const> plans) {
  const StridedMemory& first = plans.front()->memory;
  const bool can_serve = std::ranges::all_of(plans, [](const BoxPlan* plan) {
    return plan->form == StorageForm::other_chunks && !is_host_memory(plan->memory.space) &&
           !lacks_concurrent_access(plan->memory.space, plan->memory.device);
  });
  if (!can_serve) return std::nullopt;
  const DeviceScope scope(first.device);
  prefetch_managed(plans);
  return DeviceStages::of(first.device);
}

}  // namespace

Receipt run_on_cpu(std::span<BoxPlan* const> plans, BatchTransfer::Settings settings) {
  unsigned threads = threads_for_cpu(*plans.front(), settings);
  for (const BoxPlan* plan : plans) {
    if (!plan->table) continue;
    const std::size_t most = max_decoded_bytes / plan->stored.grid->chunk_bytes();
    threads = static_cast<unsigned>(std::clamp<std::size_t>(most, 1, threads));
  }
  const std::optional<DeviceStages> kernels = kernels_after_decoding(plans);
  Batcher batcher(plans, limits_for_cpu(*plans.front(), settings, threads, kernels.has_value()));
  settings.space = cpu_space_for(settings);
  settings.options.threads = 1;
  settings.options.piece = 0;
  StageResults results(settings.direction, plans, settings.reaches_drive);
  const Receipt receipt =
      share_batches(batcher, {threads, *settings.context.node, settings.request_bytes}, [&] {
        CpuWorker worker(settings, kernels, results);
        Receipt own;
        while (const auto batch = batcher.next()) {
          settings.context.require_not_cancelled();
          own += worker.run(*batch);
        }
        return own;
      });
  results.require_all_fit();
  return receipt;
}

}  // namespace sluice::detail
