#pragma once

#include "formats/description.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// Has libhdf5 read a dataset that is compressed, chunked, converted, or not all there.
class DatasetDecoder final : public Decoder {
 public:
  /// `creation` is the dataset's list of properties.
  DatasetDecoder(const ArrayDescription& array, hid_t creation);

  void read(const Cells& cells, std::byte* packed) const override;

 private:
  void read_from(hid_t dataset, const Cells& cells, std::byte* packed) const;
  void require_filters(hid_t creation) const;

  std::shared_ptr<const OpenFile> file_;
  ArrayHeading array_;
  std::string title_;
};

}  // namespace sluice::detail::hdf5
