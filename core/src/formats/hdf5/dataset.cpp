#include "formats/hdf5/dataset.hpp"

#include <cstring>

#include "formats/chunk_reader.hpp"
#include "formats/hdf5/chunks.hpp"
#include "formats/hdf5/sluice_metadata.hpp"
#include "formats/hdf5/spaces.hpp"
#include "formats/hdf5/virtual_dataset.hpp"

namespace sluice::detail::hdf5 {

KnownType Dataset::numbers_in(hid_t stored, const std::string& subject) {
  auto recognised = recognise(stored);
  if (auto* known = std::get_if<KnownType>(&recognised)) return std::move(*known);
  throw NoNumbers(fmt::format("{} holds {}, and Sluice reads only arrays of numbers", subject,
                              std::get<std::string>(recognised)));
}

Dataset::Dataset(const FileHandle& in, Object found, std::string name_in_messages)
    : hdf5(in), object(std::move(found)), title(std::move(name_in_messages)) {
  const auto refuse = [&](const std::string& why) {
    throw NoNumbers(fmt::format("{} {}", title, why));
  };
  const Id space(H5Dget_space(id));
  const std::vector<hsize_t> extents = extents_in(space);
  rank = extents.size();
  if (rank > max_rank) refuse(fmt::format("has {} axes, above the limit of {}", rank, max_rank));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) refuse("has no shape and no values");
  // External storage could name any of the user's files.
  if (ok(H5Pget_external_count(creation)) > 0)
    refuse("has its values in other files, which Sluice does not open");
  box.extents = padded_index(extents, 1);
}

bool Dataset::has_fill_value() const {
  H5D_fill_value_t status{};
  H5D_fill_time_t time{};
  ok(H5Pfill_value_defined(creation, &status));
  ok(H5Pget_fill_time(creation, &time));
  return status == H5D_FILL_VALUE_USER_DEFINED && time != H5D_FILL_TIME_NEVER;
}

std::string Dataset::fill_value() const {
  std::string element(element_bytes, '\0');
  if (has_fill_value()) ok(H5Pget_fill_value(creation, type, element.data()));
  return element;
}

std::optional<Extent> Dataset::checked_extent() const {
  const auto extent = plain_extent(id);
  const std::uint64_t stored = H5Dget_storage_size(id);
  if ((extent || layout == H5D_COMPACT) && stored / element_bytes < box.count())
    fail(ErrorKind::wrong_bytes, "{} is damaged: it has only {} bytes", title, stored);
  if (extent) hdf5.file.require_inside(*extent, title);
  return extent;
}

// A source of a virtual dataset may be in a file that Sluice wrote, and then has checksums.
void Dataset::verify_checksums(const IndexBox& wanted) const {
  if (ok(H5Aexists(id, checksums_attribute)) > 0)
    SluiceMetadata(hdf5).verify_blocks(id, box, wanted, element_bytes, title);
}

// NOLINTNEXTLINE(misc-no-recursion): `read_virtual` limits the depth
void Dataset::read(const IndexBox& wanted, std::byte* packed) const {
  const IndexBox held = wanted.within(box);
  if (layout != H5D_CHUNKED || held != wanted) fill_with(fill_value(), packed, wanted.count());
  if (layout == H5D_VIRTUAL) return read_virtual(*this, wanted, packed);
  if (held.count() == 0) return;
  if (layout == H5D_CHUNKED) return Chunks(*this).read(*this, wanted, packed);
  (void)checked_extent();
  verify_checksums(held);
  const Id stored(H5Dget_space(id));
  const Id memory = space_with(wanted.extents, rank);
  select_box(stored, held, rank);
  select_box(memory, {{}, held.extents}, rank);
  ok(H5Dread(id, type, memory, stored, H5P_DEFAULT, packed));
}

// NOLINTNEXTLINE(misc-no-recursion)
void Dataset::read_as(hid_t memory_type, const IndexBox& wanted, std::byte* packed) const {
  if (ok(H5Tequal(type, memory_type)) > 0) return read(wanted, packed);
  const std::size_t memory_bytes = H5Tget_size(memory_type);
  std::vector<std::byte> values(wanted.count() * std::max(element_bytes, memory_bytes));
  std::vector<std::byte> background(H5Tget_class(type) == H5T_COMPOUND ? values.size() : 0);
  read(wanted, values.data());
  ok(H5Tconvert(type, memory_type, wanted.count(), values.data(),
                background.empty() ? nullptr : background.data(), H5P_DEFAULT));
  std::memcpy(packed, values.data(), wanted.count() * memory_bytes);
}

// NOLINTNEXTLINE(misc-no-recursion)
void Dataset::verify(const Progress& progress) const {
  if (layout == H5D_VIRTUAL) return verify_virtual(*this, progress);
  if (box.count() == 0) return;
  if (layout == H5D_CHUNKED) return Chunks(*this).verify(*this, progress);
  if (const auto extent = checked_extent()) hdf5.file.read_written_parts(*extent, progress);
  verify_checksums(box);
}

DatasetDecoder::DatasetDecoder(const ArrayDescription& array, const Dataset& dataset)
    : file_(array.file),
      object_(dataset.object),
      rank_(dataset.rank),
      element_bytes_(array.element_bytes()),
      title_(array.title()) {
  if (dataset.layout == H5D_CHUNKED) chunk = chunk_extents(dataset);
}

void DatasetDecoder::use_dataset(const std::function<void(const Dataset&)>& use) const {
  while_reading(*file_, title_, [&] {
    const FileHandle hdf5(*file_);
    use(Dataset(hdf5, object_, title_));
  });
}

void DatasetDecoder::read(const IndexBox& box, std::byte* packed) const {
  use_dataset([&](const Dataset& dataset) {
    const KnownType& known = dataset.known;
    if (dataset.rank != rank_ || type_info_of(known.type).element_bytes != element_bytes_)
      fail(ErrorKind::replaced, "{} has changed since it was opened", title_);
    dataset.read_as(known.in_memory, box, packed);
  });
}

void DatasetDecoder::verify(const Progress& progress) const {
  use_dataset([&](const Dataset& dataset) { dataset.verify(progress); });
}

}  // namespace sluice::detail::hdf5
