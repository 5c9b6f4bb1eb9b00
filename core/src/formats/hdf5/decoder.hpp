#pragma once

#include "formats/description.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// Has libhdf5 read a dataset that is compressed, chunked, converted, or not all there.
class DatasetDecoder final : public Decoder {
 public:
  /// The dataset keeps its file open.
  DatasetDecoder(const ArrayDescription& array, Id dataset, Id in_memory);
  ~DatasetDecoder() override;

  void read(const Cells& cells, std::byte* packed) const override;

 private:
  void require_filters() const;

  std::string title_;
  std::size_t rank_;
  std::size_t cell_bytes_;
  std::optional<Id> dataset_;
  std::optional<Id> in_memory_;
};

}  // namespace sluice::detail::hdf5
