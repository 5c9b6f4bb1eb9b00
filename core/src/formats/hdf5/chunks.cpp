#include "formats/hdf5/chunks.hpp"

#include <cstring>

#include "formats/hdf5/spaces.hpp"

namespace sluice::detail::hdf5 {
namespace {

std::uint64_t chunk_count(const IndexBox& box, const Index& chunk) {
  Index along{};
  for (unsigned axis = 0; axis < max_rank; ++axis)
    along[axis] = divide_up(box.extents[axis], chunk[axis]);
  return product(along);
}

/// Some elements that lie row-major in memory.
struct PackedBox {
  [[nodiscard]] std::byte* at(const Index& index) const {
    return values + (offset_by(steps, index) - first);
  }

  std::byte* values;
  IndexBox box;
  std::size_t element_bytes;
  Index steps = row_major(box.extents, element_bytes);
  std::uint64_t first = offset_by(steps, box.start);
};

void copy_part(const PackedBox& to, const PackedBox& from, const IndexBox& part) {
  const Index run = std::min(part.run_in(to.box.extents), part.run_in(from.box.extents));
  const std::size_t run_bytes = product(run) * to.element_bytes;
  part.for_each(run,
                [&](const Index& index) { std::memcpy(to.at(index), from.at(index), run_bytes); });
}

/// libhdf5 fails for a chunk that was never written, and only its words tell that from damage.
bool is_about_unwritten_chunk(const Failure& failure) {
  return std::ranges::any_of(
      std::array{"storage is not allocated", "storage is not initialized", "address isn't defined"},
      [&](const char* words) { return failure.cause.find(words) != std::string::npos; });
}

}  // namespace

Index chunk_extents(const Dataset& dataset) {
  constexpr std::uint64_t small_chunk = 512;
  constexpr std::uint64_t most_small_chunks = 1 << 22;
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
  const std::uint64_t count = chunk_count(dataset.box, chunk);
  if (bytes < small_chunk && count > dataset.hdf5.file.size() + most_small_chunks) {
    fail(ErrorKind::invalid_argument,
         "{} has {} chunks of {} bytes, and the limit is {} chunks under {} bytes that were never "
         "written; h5repack can give it larger ones",
         dataset.title, count, bytes, most_small_chunks, small_chunk);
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

Chunks::Chunks(const Dataset& dataset) : dataset_(dataset) {
  unsigned options = 0;
  ok(H5Pget_chunk_opts(dataset.creation, &options));
  filters_partial_chunks_ = (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) == 0;
}

bool Chunks::decode(const Index& start) {
  const std::vector<hsize_t> offset = last_of(start, dataset_.rank);
  std::optional<std::size_t>& expected = dataset_.hdf5.driver.raw_read_size;
  std::uint32_t skipped = 0;
  try {
    hsize_t size = 0;
    ok(H5Dget_chunk_storage_size(dataset_.id, offset.data(), &size));
    if (size == 0) return false;
    if (size > dataset_.hdf5.file.size())
      fail(ErrorKind::wrong_bytes, "{} is damaged: a chunk is larger than its file",
           dataset_.title);
    std::byte* stored = values_.resize(expected.emplace(size)).data();
#if H5_VERSION_GE(2, 0, 0)
    ok(H5Dread_chunk2(dataset_.id, H5P_DEFAULT, offset.data(), &skipped, stored, &*expected));
    if (expected != size) throw_failure();
#else
    ok(H5Dread_chunk(dataset_.id, H5P_DEFAULT, offset.data(), &skipped, stored));
#endif
    expected.reset();
  } catch (const Failure& failure) {
    expected.reset();
    if (is_about_unwritten_chunk(failure)) return false;
    throw;
  }
  const IndexBox box{start, extents_};
  const bool is_filtered = filters_partial_chunks_ || box.within(dataset_.box) == box;
  filters_.decode(values_, is_filtered ? skipped : ~std::uint32_t{0});
  return true;
}

void Chunks::read(const IndexBox& wanted, std::byte* packed) {
  const IndexBox held = wanted.within(dataset_.box);
  const PackedBox to{packed, wanted, dataset_.element_bytes};
  held.from_multiple_of(extents_).for_each(extents_, [&](const Index& start) {
    const IndexBox chunk{start, extents_};
    if (decode(start))
      copy_part(to, {values_.bytes().data(), chunk, dataset_.element_bytes}, chunk.within(held));
  });
}

void Chunks::verify(const Progress& progress) {
  const auto decode_one = [&](const Index& start) {
    progress();
    (void)decode(start);
  };
  const Id space(H5Dget_space(dataset_.id));
  hsize_t written = 0;
  ok(H5Dget_num_chunks(dataset_.id, space, &written));
  // Finding the n-th written chunk takes libhdf5 n steps, each a hundredth of a lookup.
  if (written * written / 100 > chunk_count(dataset_.box, extents_))
    return dataset_.box.for_each(extents_, decode_one);
  std::vector<hsize_t> start(dataset_.rank);
  for (hsize_t number = 0; number < written; ++number) {
    ok(H5Dget_chunk_info(dataset_.id, space, number, start.data(), nullptr, nullptr, nullptr));
    decode_one(padded_index(start, 0));
  }
}

}  // namespace sluice::detail::hdf5
