#include "formats/hdf5/chunks.hpp"

#include "base/process.hpp"
#include "codecs/stages.hpp"
#include "formats/chunk_reader.hpp"
#include "formats/hdf5/spaces.hpp"

namespace sluice::detail::hdf5 {
namespace {

constexpr std::size_t chunks_in_small_table = 4096;

/// libhdf5 fails for a chunk that was never written, and only its message distinguishes that from
/// damage.
bool is_about_unwritten_chunk(const Failure& failure) {
  return std::ranges::any_of(
      std::array{"storage is not allocated", "storage is not initialized", "address isn't defined"},
      [&](const char* words) { return failure.cause.find(words) != std::string::npos; });
}

void locate_by_library(const Dataset& dataset, const IndexBox& wanted, ChunkTable& table) {
  Extent*& noted = dataset.hdf5.driver.raw_range;
  table.for_each(wanted, [&](std::size_t place, const IndexBox& box) {
    const std::vector<hsize_t> start = last_of(box.start, dataset.rank);
    Extent range;
    std::uint32_t skipped = 0;
    try {
      // With `raw_range` set, the driver only records the range and does not touch the buffer.
      noted = &range;
#if H5_VERSION_GE(2, 0, 0)
      std::size_t room = std::numeric_limits<std::size_t>::max();
      const herr_t result =
          H5Dread_chunk2(dataset.id, H5P_DEFAULT, start.data(), &skipped, &skipped, &room);
#else
      const herr_t result = H5Dread_chunk(dataset.id, H5P_DEFAULT, start.data(), &skipped, &skipped);
#endif
      noted = nullptr;
      ok(result);
    } catch (const Failure& failure) {
      if (is_about_unwritten_chunk(failure)) return;
      throw;
    }
    table.all[place] = checked_chunk(dataset.hdf5.file, dataset.title, range, skipped);
  });
}

Index largest_extents(const Dataset& dataset) {
  std::vector<hsize_t> largest(dataset.rank);
  ok(H5Sget_simple_extent_dims(Id(H5Dget_space(dataset.id)), nullptr, largest.data()));
  return padded_index(largest, 1);
}

}  // namespace

Index chunk_extents(const Dataset& dataset) {
  constexpr std::uint64_t small_chunk = 512;
  constexpr std::uint64_t max_small_chunks = 1 << 22;
  constexpr std::uint64_t large_chunk = 256 * mib;
  std::vector<hsize_t> extents(dataset.rank);
  const int rank =
      ok(H5Pget_chunk(dataset.creation, static_cast<int>(dataset.rank), extents.data()));
  std::uint64_t bytes = dataset.element_bytes;
  for (const hsize_t extent : extents) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) bytes = 0;
  }
  if (rank != std::ssize(extents) || bytes == 0)
    fail(ErrorKind::wrong_bytes, "{} is damaged: its chunks have an impossible shape",
         dataset.title);
  const Index chunk = padded_index(extents, 1);
  // Each stored chunk takes at least a byte of the file.
  const std::uint64_t count = chunks_intersecting(dataset.box, chunk).count();
  if (bytes < small_chunk && count > dataset.hdf5.file.size() + max_small_chunks) {
    fail(ErrorKind::invalid_argument,
         "{} has {} chunks of {} bytes, and the limit is {} chunks under {} bytes that were never "
         "written; h5repack can give it larger ones",
         dataset.title, count, bytes, max_small_chunks, small_chunk);
  }
  if (bytes > std::numeric_limits<std::uint32_t>::max() ||
      (bytes > large_chunk && product(chunk) / 16 > dataset.box.count())) {
    fail(ErrorKind::invalid_argument,
         "{} has chunks of {} bytes, and the limit is 4 GiB, or 256 MiB for a chunk that is 16 "
         "times its array; h5repack can give it smaller ones",
         dataset.title, bytes);
  }
  return chunk;
}

Chunks::Chunks(const Dataset& dataset)
    : object_(dataset.object),
      title_(dataset.title),
      index_(dataset.hdf5.file, dataset.hdf5.superblock, object_.address,
             {title_, dataset.rank, largest_extents(dataset)}),
      filters_(dataset.creation, product(chunk_extents(dataset)) * dataset.element_bytes, title_) {
  file = &dataset.hdf5.file;
  identity = object_.address;
  extents = chunk_extents(dataset);
  held = dataset.box.extents;
  fill_value = dataset.fill_value();
  has_filters = filters_.exist();
  if (dataset.box.within({{}, largest_extents(dataset)}) != dataset.box)
    fail(ErrorKind::wrong_bytes, "{} is damaged: it is larger than its own limit", title_);
  unsigned options = 0;
  ok(H5Pget_chunk_opts(dataset.creation, &options));
  filters_partial_chunks_ = (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) == 0;
}

bool Chunks::can_use_pipeline() const {
  return !filters_.need_library() && chunks_intersecting({{}, held}, extents).count() <=
                                         16 * chunks_in_small_table + file->size() / 256;
}

void Chunks::use_side_indexes(std::uint64_t list_offset) {
  if (filters_.are_shuffle_and_deflate(fill_value.size())) side_index_list = list_offset;
}

ChunkTable Chunks::table_for(const IndexBox& wanted, const Dataset* dataset) const {
  ChunkTable table(wanted, extents);
  if (index_.is_known()) {
    index_.locate(table);
  } else if (dataset != nullptr) {
    locate_by_library(*dataset, wanted, table);
  } else {
    while_reading(*file, title_, [&] {
      const FileHandle hdf5(*file);
      const Dataset reopened(hdf5, object_, title_);
      if (reopened.box.extents != held)
        fail(ErrorKind::replaced, "{} has changed since it was opened", title_);
      locate_by_library(reopened, wanted, table);
    });
  }
  if (!filters_partial_chunks_) {
    table.for_each(wanted, [&](std::size_t place, const IndexBox& box) {
      if (box.within({{}, held}) != box) table.all[place].skipped_filters = ~std::uint32_t{0};
    });
  }
  if (side_index_list) add_side_indexes(table, title_);
  return table;
}

std::shared_ptr<const ChunkTable> Chunks::locate(const IndexBox& wanted) const {
  const IndexBox numbers = chunks_intersecting(wanted, extents);
  auto lock = lock_against_fork();
  std::shared_ptr<const ChunkTable> table = last_table_;
  lock.unlock();
  if (table && table->numbers == numbers) return table;
  try {
    table = std::make_shared<const ChunkTable>(table_for(wanted, nullptr));
  } catch (const Error&) {
    // If the file has changed, report that instead: the change is the root cause of the error.
    file->require_unchanged();
    throw;
  }
  if (table->all.size() > chunks_in_small_table) return table;
  lock.lock();
  return last_table_ = table;
}

void Chunks::for_each_part(
    const Dataset& dataset, const IndexBox& wanted,
    const std::function<void(const IndexBox&, const ChunkTable&)>& use) const {
  const std::size_t most =
      std::clamp<std::size_t>(16 * mib / chunk_bytes(), 1, chunks_in_small_table);
  Index step = Blocks(chunks_intersecting(wanted, extents).extents, 1, most).extents;
  for (unsigned axis = 0; axis < max_rank; ++axis) step[axis] *= extents[axis];
  wanted.from_multiple_of(extents).for_each(step, [&](const Index& start) {
    const IndexBox part = IndexBox{start, step}.within(wanted);
    use(part, table_for(part, &dataset));
  });
}

void Chunks::read(const Dataset& dataset, const IndexBox& wanted, std::byte* packed) const {
  const std::size_t element_bytes = fill_value.size();
  ChunkReader reader;
  ChunkBuffer values;
  for_each_part(
      dataset, wanted.within({{}, held}), [&](const IndexBox& part, const ChunkTable& table) {
        std::byte* own =
            part == wanted ? packed : values.ensure_size(part.count() * element_bytes).data();
        reader.read(*this, table, part, own);
        if (part == wanted) return;
        run_on_host(
            {Direction::read,
             {copy_of_part(part,
                           {packed, row_major_layout(wanted.extents, element_bytes), wanted.start},
                           {own, row_major_layout(part.extents, element_bytes), part.start})}});
      });
}

void Chunks::verify(const Dataset& dataset, const Progress& progress) const {
  ChunkBuffer stored;
  Buffers buffers;
  const auto decode_all = [&](const IndexBox& /*part*/, const ChunkTable& table) {
    for (const StoredChunk& chunk : table.all) {
      if (!chunk.is_written()) continue;
      progress();
      const std::span<std::byte> bytes = stored.ensure_size(chunk.size);
      file->read_values_into({chunk.offset, chunk.size}, bytes.data());
      (void)unfilter(bytes, chunk.skipped_filters, buffers);
    }
  };
  const Id space(H5Dget_space(dataset.id));
  hsize_t written = 0;
  ok(H5Dget_num_chunks(dataset.id, space, &written));
  // libhdf5 needs n steps to find the n-th written chunk, and a step costs about 1/100 of a lookup.
  // So look up every chunk unless few are written.
  if (written * written / 100 > chunks_intersecting(dataset.box, extents).count())
    return for_each_part(dataset, dataset.box, decode_all);
  std::vector<hsize_t> start(dataset.rank);
  for (hsize_t number = 0; number < written; ++number) {
    ok(H5Dget_chunk_info(dataset.id, space, number, start.data(), nullptr, nullptr, nullptr));
    const IndexBox first = IndexBox{padded_index(start, 0)}.within(dataset.box);
    if (first.count() > 0) for_each_part(dataset, first, decode_all);
  }
}

}  // namespace sluice::detail::hdf5
