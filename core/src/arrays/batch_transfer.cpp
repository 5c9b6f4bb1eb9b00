#include "arrays/batch_transfer.hpp"

#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

/// Leaves the whole pages of the long ranges in `segments`, and returns the rest: partial pages and
/// short ranges. A segment list can use `O_DIRECT` only if all of its ranges are whole blocks.
std::vector<Segment> take_edges(std::vector<Segment>& segments) {
  constexpr std::size_t shortest_worth_a_command = 128 * kib;
  std::vector<Segment> edges;
  for (const auto& [memory, offset] : std::exchange(segments, {})) {
    const auto add = [&, &memory = memory, offset = offset](std::vector<Segment>& list,
                                                            std::uint64_t from, std::uint64_t to) {
      if (from < to) {
        list.push_back(
            {{static_cast<std::byte*>(memory.data()) + (from - offset), to - from, memory.space()},
             from});
      }
    };
    const std::uint64_t end = offset + memory.size();
    const bool is_long = memory.size() >= std::max(shortest_worth_a_command, 2 * page_size());
    const std::uint64_t first_page = is_long ? round_up(offset, page_size()) : end;
    const std::uint64_t end_of_pages = is_long ? round_down(end, page_size()) : end;
    add(edges, offset, first_page);
    add(segments, first_page, end_of_pages);
    add(edges, end_of_pages, end);
  }
  return edges;
}

/// Starts readahead for the partial pages at both ends of a range. They are read through the page
/// cache after the rest of the range, and would otherwise wait behind another batch in the drive's
/// queue.
void read_edges_ahead(const File& file, const Segment& segment) {
  for (const std::uint64_t edge : {segment.offset, segment.offset + segment.memory.size()}) {
    if (edge % page_size() != 0) file.read_ahead({edge, 1});
  }
}

Receipt decode(const Piece& piece, std::byte* buffer, Space space) {
  const Decoder& decoder = *piece.plan->source->decoder;
  const std::size_t bytes = piece.layout.bytes();
  if (is_host_memory(space)) {
    decoder.read(piece.box, piece.values(buffer));
  } else {
    const Pages decoded = Pages::anonymous(bytes);
    decoder.read(piece.box, decoded.data());
    copy_and_wait(piece.plan->memory.device, piece.values(buffer), decoded.data(), bytes);
  }
  return receipt_for(Route::decoded, bytes);
}

Purpose purpose_of(const BatchTransfer::Settings& settings, Space space, bool is_buffered) {
  return settings.options.path == Path::automatic && is_host_memory(space) && is_buffered
             ? Purpose::through_buffer
             : Purpose::ordinary;
}

Receipt with_bounced(Receipt receipt, std::uint64_t buffered, Path path) {
  if (path == Path::direct || is_vendors(path))
    receipt.add_bounced(buffered - std::min(buffered, receipt.bounced_bytes()));
  return receipt;
}

}  // namespace

Space cpu_space_for(const BatchTransfer::Settings& settings) {
  return is_vendors(settings.options.path)
             ? space_with(backend_of(settings.space), MemoryKind::pinned)
             : Space::host;
}

std::string trace_label_of(const Batch& batch) {
  const ArraySpec* array = batch.pieces.front().plan->array;
  return array == batch.pieces.back().plan->array ? if_tracing(array->name) : "";
}

Receipt BatchTransfer::start(const Batch& batch, std::byte* buffer, const Settings& settings) {
  const BoxPlan& first = *batch.pieces.front().plan;
  if (first.is_decoded()) return decode(batch.pieces.front(), buffer, settings.space);
  if (first.storage == nullptr) return {};
  std::vector<Segment> segments = batch.segments(buffer, settings.space);
  if (batch.ranges) return start_buffered(std::move(segments), *first.storage, batch, settings);
  const TraceLabel label(trace_label_of(batch));
  std::uint64_t buffered = 0;
  for (const Piece& piece : batch.pieces) buffered += piece.offset ? piece.layout.bytes() : 0;
  return with_bounced(
      start(std::move(segments), *first.storage, purpose_of(settings, settings.space, buffered > 0),
            batch.bytes_to_follow, settings),
      buffered, settings.options.path);
}

Receipt BatchTransfer::start_buffered(std::vector<Segment> segments, StorageState& storage,
                                      const Batch& batch, const Settings& settings) {
  const TraceLabel label(trace_label_of(batch));
  const Purpose purpose = purpose_of(settings, segments.front().memory.space(), true);
  // Normally, later bytes evict earlier ones from the cores' private caches, from which a GPU reads
  // slowly. A batch whose buffer also holds its decoded values has too few compressed bytes to
  // evict those of the previous batch, so report that no bytes follow.
  const bool is_short =
      batch.ranges && batch.form() == StorageForm::indexed_chunks && batch.buffer_bytes > 0;
  const std::uint64_t following = is_short ? 0 : batch.bytes_to_follow;
  const Receipt receipt = start(std::move(segments), storage, purpose, following, settings);
  return with_bounced(receipt, receipt.bytes(), settings.options.path);
}

Receipt BatchTransfer::start(std::vector<Segment> segments, StorageState& storage, Purpose purpose,
                             std::uint64_t bytes_to_follow, const Settings& settings) {
  Transfer transfer{settings.direction, {},      settings.space,
                    settings.options,   purpose, settings.request_bytes,
                    bytes_to_follow};
  if (settings.reaches_drive && transfer.reads() && segments.size() == 1)
    read_edges_ahead(*storage.file, segments.front());
  const std::vector<Segment> edges =
      settings.reaches_drive && segments.size() > 1 ? take_edges(segments) : std::vector<Segment>();
  Receipt receipt = start_lists(segments, transfer, storage, settings.context);
  // Many small reads gain from a drive's queue, but small writes gain from the page cache.
  if (!transfer.reads() && transfer.options.page_cache == PageCache::automatic)
    transfer.options.page_cache = PageCache::use;
  return receipt += start_lists(edges, transfer, storage, settings.context);
}

Receipt BatchTransfer::start_lists(std::span<const Segment> segments, Transfer transfer,
                                   StorageState& storage, const RequestContext& context) {
  Receipt receipt;
  for (SegmentList& list : SegmentList::of(transfer.direction, segments)) {
    const SegmentList& kept = lists_.emplace_back(std::move(list));
    transfer.segments = kept.segments();
    transfer.space = kept.space;
    receipt += transfers_.emplace_back(storage, transfer, kept.device, context).start();
  }
  return receipt;
}

bool BatchTransfer::has_settled() {
  return std::ranges::all_of(transfers_, &SubTransfer::has_settled);
}

void BatchTransfer::settle() {
  for (; !transfers_.empty(); transfers_.pop_front()) transfers_.front().settle();
}

}  // namespace sluice::detail
