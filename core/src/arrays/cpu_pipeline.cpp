// Each thread takes a batch of its own through the engine and the stages, while the bytes are in
// its core's cache.

#include <sluice/buffer.hpp>

#include "arrays/pipeline.hpp"
#include "execute/packed_copies.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

/// A small request has smaller batches, so that all threads get some.
constexpr std::size_t smallest_batch = 256 * kib;
constexpr std::size_t cached_batch = 1 * mib;
/// A transposition needs long rows on both sides.
constexpr std::size_t transposed_batch = 2 * mib;
constexpr std::size_t decoded_batch = 16 * mib;
constexpr std::size_t usual_row = 512;
/// A GPU's copy engine is slow on shorter rows.
constexpr std::size_t row_for_copy_engine = 2 * kib;
/// A drive is slower than any copy, so it gets long runs in the file and short rows in memory.
constexpr Tiling::Size size_for_drive{8 * mib, 128};
/// They mostly wait for the drive.
constexpr unsigned fewest_threads_for_drive = 4;
constexpr unsigned most_threads_for_drive = 8;

Batcher::Limits limits_for_cpu(const BoxPlan& first, const BatchTransfer::Settings& settings,
                               unsigned threads) {
  const std::size_t row = is_host_memory(first.memory.space) ? usual_row : row_for_copy_engine;
  const std::size_t share = std::max(smallest_batch, settings.request_bytes / threads / 2);
  Batcher::Limits limits{{std::min(share, cached_batch), row},
                         {std::min(2 * share, transposed_batch), row},
                         ~std::size_t{0},
                         true};
  if (settings.reaches_drive) limits.in_order = limits.transposed = size_for_drive;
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
             ? std::max(usual, fewest_threads_for_drive)
             : std::clamp(usual, fewest_threads_for_drive, most_threads_for_drive);
}

/// Host memory that starts at a page. From the heap it would reach a drive in pieces of a page, at
/// half the speed.
class GrowingBuffer {
 public:
  explicit GrowingBuffer(Space space) : space_(space) {}

  /// It keeps what it held only if it is large enough already.
  std::byte* with_room(std::size_t bytes) {
    if (bytes <= size_) return data_;
    size_ = bytes >= mib / 2 ? round_up(bytes, huge_page_size) : bytes;
    pages_.reset();
    pinned_.reset();
    return data_ = space_ == Space::host ? pages_.emplace(Pages::anonymous(size_)).data()
                                         : pinned_.emplace(space_, size_).data();
  }

 private:
  Space space_;
  std::optional<Pages> pages_;
  std::optional<Buffer> pinned_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

class CpuWorker {
 public:
  CpuWorker(const BatchTransfer::Settings& settings, StageResults& results)
      : settings_(settings), results_(results) {}

  Receipt run(const Batch& batch) {
    std::byte* buffer = buffer_.with_room(batch.buffer_bytes);
    const bool reads = settings_.direction == Direction::read;
    if (!reads) run_stages(batch, buffer);
    BatchTransfer transfer;
    const Receipt receipt = transfer.start(batch, buffer, settings_);
    transfer.settle();
    if (reads) run_stages(batch, buffer);
    return receipt;
  }

 private:
  void run_stages(const Batch& batch, std::byte* buffer) {
    found_.assign(batch.results, no_misfit);
    StageWork work = batch.stages(settings_.direction, buffer, found_.data());
    const StridedMemory& memory = batch.pieces.front().plan->memory;
    if (!is_host_memory(memory.space)) {
      for (const StridedCopy& copy : std::exchange(work.copies, {})) copy_by_mirror(copy, memory);
    }
    run_on_host(work);
    results_.review(batch, found_.data());
  }

  /// For a View in a GPU's memory. The CPU works on a copy of its part, in the View's own order.
  void copy_by_mirror(StridedCopy copy, StridedMemory view) {
    const bool reads = settings_.direction == Direction::read;
    view.data = reads ? copy.to : const_cast<std::byte*>(copy.from);
    view.layout = reads ? copy.to_layout : copy.from_layout;
    std::byte* mirror = mirror_.with_room(view.layout.bytes());
    (reads ? copy.to_layout : copy.from_layout) = packed_like(view.layout);
    reads ? (void)(copy.to = mirror) : (void)(copy.from = mirror);
    if (reads) run_on_host({settings_.direction, {copy}});
    const DeviceScope scope(view.device);
    CopyStream stream(view.device);
    copy_strided(settings_.direction, view, mirror, stream.enqueueing());
    stream.finish();
    if (!reads) run_on_host({settings_.direction, {copy}});
  }

  const BatchTransfer::Settings& settings_;
  StageResults& results_;
  GrowingBuffer buffer_{settings_.space};
  GrowingBuffer mirror_{Space::host};
  std::vector<std::uint64_t> found_;
};

}  // namespace

Receipt run_on_cpu(std::span<BoxPlan* const> plans, BatchTransfer::Settings settings) {
  const unsigned threads = threads_for_cpu(*plans.front(), settings);
  Batcher batcher(plans, limits_for_cpu(*plans.front(), settings, threads));
  // A vendor's library serves only memory of its own runtime.
  settings.space = is_vendors(settings.options.path)
                       ? space_with(backend_of(settings.space), MemoryKind::pinned)
                       : Space::host;
  settings.options.threads = 1;
  settings.options.piece = 0;
  StageResults results(settings.direction, plans, settings.reaches_drive);
  const Receipt receipt =
      share_batches(batcher, {threads, *settings.context.node, settings.request_bytes}, [&] {
        CpuWorker worker(settings, results);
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
