#pragma once

#include "formats/hdf5/chunk_index.hpp"
#include "formats/hdf5/dataset.hpp"
#include "formats/hdf5/filters.hpp"

namespace sluice::detail::hdf5 {

/// Those of a chunked dataset. Throws if its chunks are so many or so large that a small file could
/// keep a reader busy for hours, or take all of its memory.
[[nodiscard]] Index chunk_extents(const Dataset& dataset);

/// The chunks of a dataset. Only its file has to outlast it.
class Chunks final : public ChunkGrid {
 public:
  explicit Chunks(const Dataset& dataset);

  /// Whether any thread can decode them, and a table of all is small beside the file.
  [[nodiscard]] bool suit_the_pipeline() const;
  /// For a dataset that Sluice has compressed: where its list of the side indexes' sizes begins.
  void use_side_indexes(std::uint64_t list_offset);

  [[nodiscard]] std::shared_ptr<const ChunkTable> locate(const IndexBox& wanted) const override;
  [[nodiscard]] const std::byte* unfilter(std::span<const std::byte> stored,
                                          std::uint32_t skipped_filters,
                                          Buffers& buffers) const override {
    return filters_.decode(stored, skipped_filters, buffers);
  }

  // These take a few chunks at a time, so that their memory does not grow with the number.
  void read(const Dataset& dataset, const IndexBox& wanted, std::byte* packed) const;
  void verify(const Dataset& dataset, const Progress& progress) const;

 private:
  /// `dataset` is null unless it is open.
  [[nodiscard]] ChunkTable table_for(const IndexBox& wanted, const Dataset* dataset) const;
  /// Gives `use` parts of `wanted` that meet a bounded number of chunks, each with its table.
  void for_each_part(const Dataset& dataset, const IndexBox& wanted,
                     const std::function<void(const IndexBox&, const ChunkTable&)>& use) const;

  Object object_;
  std::string title_;
  ChunkIndex index_;
  Filters filters_;
  bool filters_partial_chunks_ = true;
  /// For reads by rows. The lock against forks guards it.
  mutable std::shared_ptr<const ChunkTable> last_table_;
};

}  // namespace sluice::detail::hdf5
