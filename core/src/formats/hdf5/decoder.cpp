#include "formats/hdf5/decoder.hpp"

#include <cstring>

#include "formats/hdf5/open.hpp"
#include "formats/hdf5/spaces.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail::hdf5 {

DatasetDecoder::DatasetDecoder(const ArrayDescription& array, hid_t creation)
    : file_(array.file), array_(array), title_(array.title()) {
  if (H5Pget_layout(creation) != H5D_CHUNKED) return;
  std::vector<hsize_t> extents(array.shape.size(), 1);
  ok(H5Pget_chunk(creation, static_cast<int>(extents.size()), extents.data()));
  if (std::ranges::count(extents, 0) == 0) chunk = padded_index(extents, 1);
}

void DatasetDecoder::read(const Cells& cells, std::byte* packed) const {
  const Scope scope;
  try {
    read_from(Reopened(*file_).open(array_.name), cells, packed);
  } catch (const Failure& failure) {
    failure.throw_if_circumstantial("read " + title_);
    fail(ErrorKind::wrong_bytes, "{} is damaged: {}", title_, failure.cause);
  }
}

void DatasetDecoder::read_from(hid_t dataset, const Cells& cells, std::byte* packed) const {
  const auto recognised = recognise(Id(H5Dget_type(dataset)));
  const auto* known = std::get_if<KnownType>(&recognised);
  const Id stored(H5Dget_space(dataset));
  const std::size_t rank = array_.shape.size();
  if (known == nullptr || known->type != array_.type ||
      H5Sget_simple_extent_ndims(stored) != static_cast<int>(rank))
    fail(ErrorKind::replaced, "{} has changed since it was opened", title_);
  // Where a dataset has neither values nor a fill value, libhdf5 leaves the memory alone.
  std::memset(packed, 0, cells.count() * array_.cell_bytes());
  select_cells(stored, cells, rank);
  try {
    ok(H5Dread(dataset, known->in_memory, space_with(cells.extents, rank), stored, H5P_DEFAULT,
               packed));
  } catch (const Failure&) {
    // Not before, since a dataset may name a filter that none of its chunks has used.
    require_filters(Id(H5Dget_create_plist(dataset)));
    throw;
  }
}

void DatasetDecoder::require_filters(hid_t creation) const {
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
