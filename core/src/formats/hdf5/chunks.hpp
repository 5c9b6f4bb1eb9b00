#pragma once

#include "formats/hdf5/dataset.hpp"
#include "formats/hdf5/filters.hpp"

namespace sluice::detail::hdf5 {

/// Those of a chunked dataset. Throws if its chunks are so many or so large that a small file could
/// keep a reader busy for hours, or take all of its memory.
[[nodiscard]] Index chunk_extents(const Dataset& dataset);

/// Reads a chunked dataset a chunk at a time, so that its memory does not grow with their number.
class Chunks {
 public:
  explicit Chunks(const Dataset& dataset);

  /// Leaves the elements of chunks that were never written as they are.
  void read(const IndexBox& wanted, std::byte* packed);
  void verify(const Progress& progress);

 private:
  /// Into `values_`. False if the chunk was never written.
  bool decode(const Index& start);

  const Dataset& dataset_;
  Index extents_ = chunk_extents(dataset_);
  Filters filters_{dataset_.creation, product(extents_) * dataset_.element_bytes, dataset_.title};
  bool filters_partial_chunks_ = true;
  ChunkBuffer values_;
};

}  // namespace sluice::detail::hdf5
