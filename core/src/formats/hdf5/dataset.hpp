#pragma once

#include "formats/description.hpp"
#include "formats/hdf5/open.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail::hdf5 {

/// The dataset is intact, but no array of numbers that a View could hold.
struct NoNumbers : Error {
  explicit NoNumbers(const std::string& message) : Error(ErrorKind::invalid_argument, message) {}
};

/// An open dataset of numbers. Its indices count HDF5's elements.
struct Dataset {
  /// Throws unless it holds numbers, on at most `max_rank` axes.
  Dataset(const Reopened& in, Object found, std::string name_in_messages);

  /// Gives values of the stored type, row-major. Elements that were never written, or that lie
  /// beyond the dataset, get its fill value.
  void read(const IndexBox& wanted, std::byte* packed) const;
  /// The same, converted to `memory_type`.
  void read_as(hid_t memory_type, const IndexBox& wanted, std::byte* packed) const;
  [[nodiscard]] bool has_fill_value() const;
  /// One element, which is zeros if it has none.
  [[nodiscard]] std::string fill_value() const;
  /// Decodes all that is stored, and nothing that was never written.
  void verify(const Progress& progress) const;

  const Reopened& hdf5;
  Object object;
  std::string title;
  Id id = hdf5.open(object);
  Id type{H5Dget_type(id)};
  /// Before the properties, since for a dataset of strings libhdf5 would read the global heap.
  KnownType known = numbers_in(type, title);
  std::size_t element_bytes = H5Tget_size(type);
  Id creation{H5Dget_create_plist(id)};
  H5D_layout_t layout = ok(H5Pget_layout(creation));
  std::size_t rank = 0;
  /// As libhdf5 has them. A virtual dataset may have grown beyond.
  IndexBox box;
  /// How many virtual datasets have led here.
  unsigned depth = 0;

 private:
  [[nodiscard]] static KnownType numbers_in(hid_t stored, const std::string& subject);
  [[nodiscard]] std::optional<Extent> checked_extent() const;
  void verify_checksums(const IndexBox& wanted) const;
};

/// Reads a dataset that is compact, converted, virtual, filtered by a plugin, or not all there.
class DatasetDecoder final : public Decoder {
 public:
  DatasetDecoder(const ArrayDescription& array, const Dataset& dataset);

  void read(const IndexBox& box, std::byte* packed) const override;
  void verify(const Progress& progress) const override;

 private:
  void use_dataset(const std::function<void(const Dataset&)>& use) const;

  std::shared_ptr<const OpenFile> file_;
  Object object_;
  std::size_t rank_;
  std::size_t element_bytes_;
  std::string title_;
};

}  // namespace sluice::detail::hdf5
