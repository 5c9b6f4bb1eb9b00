#pragma once

#include "formats/description.hpp"
#include "formats/hdf5/open.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail::hdf5 {

/// Thrown for a dataset that is intact, but is not an array of numbers that a View could hold.
struct NoNumbers : Error {
  explicit NoNumbers(const std::string& message) : Error(ErrorKind::invalid_argument, message) {}
};

/// An open dataset of numbers. Its indices count HDF5's elements.
struct Dataset {
  /// Throws unless the dataset holds numbers and has at most `max_rank` axes.
  Dataset(const FileHandle& in, Object found, std::string name_in_messages);

  /// Reads values of the stored type in row-major order. Elements that were never written, or are
  /// outside the dataset, get the fill value.
  void read(const IndexBox& wanted, std::byte* packed) const;
  /// Like `read`, but converts to `memory_type`.
  void read_as(hid_t memory_type, const IndexBox& wanted, std::byte* packed) const;
  [[nodiscard]] bool has_fill_value() const;
  /// The bytes of the fill value, or zeros if the dataset has none.
  [[nodiscard]] std::string fill_value() const;
  /// Decodes everything that is stored. Regions that were never written are skipped.
  void verify(const Progress& progress) const;

  const FileHandle& hdf5;
  Object object;
  std::string title;
  Id id = hdf5.open(object);
  Id type{H5Dget_type(id)};
  /// Must be initialized before `creation`: for a dataset of strings, getting the properties makes
  /// libhdf5 read the global heap.
  KnownType known = numbers_in(type, title);
  std::size_t element_bytes = H5Tget_size(type);
  Id creation{H5Dget_create_plist(id)};
  H5D_layout_t layout = ok(H5Pget_layout(creation));
  std::size_t rank = 0;
  /// The extents that libhdf5 reports. A virtual dataset may have grown beyond them.
  IndexBox box;
  /// The nesting depth of the virtual datasets that led to this one.
  unsigned depth = 0;

 private:
  [[nodiscard]] static KnownType numbers_in(hid_t stored, const std::string& subject);
  [[nodiscard]] std::optional<Extent> checked_extent() const;
  void verify_checksums(const IndexBox& wanted) const;
};

/// Reads a dataset that is compact, needs conversion, is virtual, uses a plugin filter, or is only
/// partly stored.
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
