#include "formats/hdf5/decoder.hpp"

#include <cstring>

#include "formats/hdf5/spaces.hpp"

namespace sluice::detail::hdf5 {

DatasetDecoder::DatasetDecoder(const ArrayDescription& array, Id dataset, Id in_memory)
    : title_(array.title()),
      rank_(array.shape.size()),
      cell_bytes_(array.cell_bytes()),
      dataset_(std::move(dataset)),
      in_memory_(std::move(in_memory)) {
  const Id creation(H5Dget_create_plist(*dataset_));
  if (H5Pget_layout(creation) != H5D_CHUNKED) return;
  std::vector<hsize_t> extents(rank_, 1);
  ok(H5Pget_chunk(creation, static_cast<int>(rank_), extents.data()));
  if (std::ranges::count(extents, 0) == 0) chunk = padded_index(extents, 1);
}

DatasetDecoder::~DatasetDecoder() {
  const Scope scope;
  dataset_.reset();
  in_memory_.reset();
}

void DatasetDecoder::read(const Cells& cells, std::byte* packed) const {
  const Scope scope;
  // Where a dataset has neither values nor a fill value, libhdf5 leaves the memory alone.
  std::memset(packed, 0, cells.count() * cell_bytes_);
  try {
    const Id stored(H5Dget_space(*dataset_));
    select_cells(stored, cells, rank_);
    ok(H5Dread(*dataset_, *in_memory_, space_with(cells.extents, rank_), stored, H5P_DEFAULT,
               packed));
  } catch (const Failure& failure) {
    failure.throw_if_circumstantial("read " + title_);
    require_filters();
    fail(ErrorKind::wrong_bytes, "{} is damaged: {}", title_, failure.cause);
  }
}

void DatasetDecoder::require_filters() const {
  const hid_t found = H5Dget_create_plist(*dataset_);
  if (found < 0) return;
  const Id creation(found);
  for (int index = 0; index < H5Pget_nfilters(creation); ++index) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, static_cast<unsigned>(index), nullptr, nullptr, nullptr,
                       name.size() - 1, name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    fail(ErrorKind::unavailable,
         "{} needs the filter {} ({}), which libhdf5 lacks; HDF5_PLUGIN_PATH names its plugins",
         title_, in_quotes(name.data()), filter);
  }
}

}  // namespace sluice::detail::hdf5
