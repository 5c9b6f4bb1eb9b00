// Each thread takes a batch through the stages and the encoder, on the GPU if possible. A batch's
// compressed size is known only after that. So the threads then claim their file ranges in batch
// order, and continue in parallel.
#include "arrays/compression.hpp"

#include <condition_variable>

#include "arrays/chunk_batch.hpp"
#include "arrays/cpu_stages.hpp"
#include "codecs/library_deflate.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

/// While some threads wait for their compressed sizes or for their turn, the others keep PCIe or
/// the drive busy.
constexpr unsigned threads_for_kernels = 6;

/// Assigns consecutive file ranges to the compressed batches, in batch order.
class OffsetAllocator {
 public:
  OffsetAllocator(ChunkSink& sink, std::uint64_t& end) : sink_(sink), end_(end) {}

  /// Waits until all earlier batches have their ranges, and returns this batch's offset. Returns
  /// nullopt if a batch has failed.
  std::optional<std::uint64_t> take(const Batch& batch, std::uint64_t bytes) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return has_failed_ || taken_ == batch.number; });
    if (has_failed_) return std::nullopt;
    sink_.reserve({end_, bytes}, batch.pieces.front().plan->memory);
    ++taken_;
    changed_.notify_all();
    return std::exchange(end_, end_ + bytes);
  }

  void give_up() {
    const std::lock_guard lock(mutex_);
    has_failed_ = true;
    changed_.notify_all();
  }

 private:
  ChunkSink& sink_;
  /// Guards the members below.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t& end_;
  std::uint64_t taken_ = 0;
  bool has_failed_ = false;
};

class Compressor {
 public:
  Compressor(const BatchTransfer::Settings& settings, ChunkSink& sink, OffsetAllocator& offsets,
             StageResults& results)
      : settings_(settings), sink_(sink), offsets_(offsets), results_(results) {}

  Receipt on_cpu(const Batch& batch) {
    std::byte* buffer = buffer_.ensure_size(batch.scratch_bytes());
    stages_.run(Direction::write, batch, buffer, batch.results_in(buffer));
    ChunkEncoding encoding(batch, buffer);
    const Span memory(buffer, 0, cpu_space_for(settings_));
    if (is_host_memory(batch.pieces.front().plan->memory.space)) {
      deflate_by_library(encoding.chunks);
      return store(batch, encoding, batch.results_in(buffer), memory,
                   [&] { gather_from_library(encoding.chunks); });
    }
    // Run the kernels' code on the CPU, so that a GPU View gives the same file whether or not the
    // GPU had memory for the work.
    deflate_on_host(encoding.chunks);
    encoding.measure_all(batch.results_in(buffer));
    return store(batch, encoding, batch.results_in(buffer), memory,
                 [&] { gather_on_host(encoding.chunks); });
  }

  Receipt on_device(const Batch& batch, const DeviceStages& stages, std::byte* scratch) {
    const StridedMemory& view = batch.pieces.front().plan->memory;
    ChunkEncoding encoding(batch, scratch);
    found_.resize(batch.results);
    CopyStream stream(view.device);
    launch_stages(stages, Direction::write, batch, scratch, stream.enqueueing());
    stages.launch(Kernel::deflate_blocks, encoding.chunks, stream.enqueueing());
    stream.copy(found_.data(), batch.results_in(scratch), batch.results_bytes());
    stream.finish();
    encoding.measure_all(found_.data());
    const Space space = space_with(backend_of(view.space), MemoryKind::device);
    return store(batch, encoding, found_.data(), {scratch, 0, space}, [&] {
      stages.launch(Kernel::gather_blocks, encoding.chunks, stream.enqueueing());
      stream.finish();
    });
  }

 private:
  /// Gathers the chunks over the values in `buffer`, at the page offset that they will have in the
  /// file, and passes them to the sink.
  template <class Gather>
  Receipt store(const Batch& batch, ChunkEncoding& encoding, const std::uint64_t* results,
                Span buffer, const Gather& gather) {
    results_.review(batch, results);
    const std::uint64_t bytes = encoding.stored_bytes();
    const auto offset = offsets_.take(batch, bytes);
    if (!offset) return {};
    std::byte* stored = static_cast<std::byte*>(buffer.data()) + *offset % page_size();
    encoding.place(*offset, stored);
    gather();
    return sink_.put({{stored, bytes, buffer.space()}, *offset}, batch, settings_);
  }

  const BatchTransfer::Settings& settings_;
  ChunkSink& sink_;
  OffsetAllocator& offsets_;
  StageResults& results_;
  CpuStages stages_;
  GrowingBuffer buffer_{cpu_space_for(settings_)};
  std::vector<std::uint64_t> found_;
};

/// On the CPU, compression takes far longer than everything else, so small batches cost nothing.
constexpr Batcher::Limits limits_for_coding_on_cpu{
    {1 * mib, 128}, {8 * mib, 128}, ~std::size_t{0}, true};

Receipt compress_group(std::span<BoxPlan* const> plans, BatchTransfer::Settings settings,
                       ChunkSink& sink, std::uint64_t& end) {
  const StridedMemory& first = plans.front()->memory;
  const Device device = copier_for(first.space, first.device);
  const Batcher::Limits for_device = Batcher::limits_for_device(Scratch::largest, settings.options);
  std::optional<DeviceStages> stages;
  if (!is_host_memory(first.space)) {
    const DeviceScope scope(device);
    stages = kernels_for(plans, for_device);
    if (stages) prefetch_managed(plans);
  }
  Batcher batcher(plans, stages ? for_device : limits_for_coding_on_cpu);
  unsigned threads = settings.options.threads;
  if (threads == 0)
    threads = stages ? threads_for_kernels : default_threads(*settings.context.node);
  if (stages) threads = std::min(threads, threads_for_kernels);
  settings.options.threads = 1;
  settings.options.piece = 0;
  settings.reaches_drive = sink.is_file();
  const std::size_t scratch_bytes = std::min(Scratch::largest, batcher.scratch_for_all());
  StageResults results(Direction::write, plans);
  OffsetAllocator offsets(sink, end);
  const Receipt receipt =
      share_batches(batcher, {threads, *settings.context.node, settings.request_bytes}, [&] {
        const DeviceScope scope(device);
        Compressor compressor(settings, sink, offsets, results);
        for (Receipt own;;) try {
            // Take scratch memory before taking a batch. Otherwise later batches could hold all of
            // the memory while they wait for this one.
            const auto scratch =
                stages ? await_scratch(device, scratch_bytes, settings.context, [] {}) : nullptr;
            const auto batch = batcher.next();
            if (!batch) return own;
            settings.context.require_not_cancelled();
            own += scratch ? compressor.on_device(*batch, *stages, scratch->data())
                           : compressor.on_cpu(*batch);
          } catch (...) {
            offsets.give_up();
            throw;
          }
      });
  results.require_all_fit();
  return receipt;
}

}  // namespace

void Compression::add(const ArraySpec& array, const StoredBox& stored, const PlacedView& view,
                      const std::optional<kernels::Conversion>& conversion) {
  value_bytes_ += stored.size;
  if (view.memory.space != Space::host) node_ = view.memory.device.numa_node();
  BoxPlan& plan =
      pipeline_.plans.emplace_back(arrays_.emplace_back(array), stored, view, conversion);
  plan.prepare_new_chunks();
}

Receipt Compression::run(ChunkSink& sink, std::uint64_t offset, const RequestContext& context) {
  end_ = offset;
  return pipeline_.for_each_group(
      context, [&](auto plans, const BatchTransfer::Settings& settings) {
        return with_cpu_access(plans, [&] { return compress_group(plans, settings, sink, end_); });
      });
}

std::string Compression::table_of(std::size_t box) const {
  std::vector<std::uint64_t> words = pipeline_.plans[box].checksums;
  for (const StoredChunk& chunk : chunks_of(box)) words.push_back(chunk.index_bytes);
  return ChecksumTable{}.encode(words);
}

}  // namespace sluice::detail
