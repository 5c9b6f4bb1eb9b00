#pragma once

#include "formats/hdf5/chunk_index.hpp"
#include "formats/hdf5/dataset.hpp"
#include "formats/hdf5/filters.hpp"

namespace sluice::detail::hdf5 {

/// The chunk extents of a chunked dataset. Throws if the chunks are so many or so large that a
/// small file could keep a reader busy for hours or exhaust its memory.
[[nodiscard]] Index chunk_extents(const Dataset& dataset);

/// The chunks of a dataset. Only the `OpenFile` must outlive this object.
class Chunks final : public ChunkGrid {
 public:
  explicit Chunks(const Dataset& dataset);

  /// Whether the pipeline can read the chunks: any thread can decode them, and a table of all
  /// chunks is small compared with the file.
  [[nodiscard]] bool can_use_pipeline() const;
  /// For a dataset that Sluice compressed, sets the file offset of the list of side index sizes.
  void use_side_indexes(std::uint64_t list_offset);

  [[nodiscard]] std::shared_ptr<const ChunkTable> locate(const IndexBox& wanted) const override;
  [[nodiscard]] const std::byte* unfilter(std::span<const std::byte> stored,
                                          std::uint32_t skipped_filters,
                                          Buffers& buffers) const override {
    return filters_.decode(stored, skipped_filters, buffers);
  }

  // These two process a few chunks at a time, so their memory use does not grow with the number of
  // chunks.
  void read(const Dataset& dataset, const IndexBox& wanted, std::byte* packed) const;
  void verify(const Dataset& dataset, const Progress& progress) const;

 private:
  /// `dataset` is null if the dataset is not open in libhdf5.
  [[nodiscard]] ChunkTable table_for(const IndexBox& wanted, const Dataset* dataset) const;
  /// Splits `wanted` into parts that intersect a bounded number of chunks, and calls `use` with
  /// each part and its table.
  void for_each_part(const Dataset& dataset, const IndexBox& wanted,
                     const std::function<void(const IndexBox&, const ChunkTable&)>& use) const;

  Object object_;
  std::string title_;
  ChunkIndex index_;
  Filters filters_;
  bool filters_partial_chunks_ = true;
  /// Caches the last table, for reads row by row. `lock_against_fork` guards it.
  mutable std::shared_ptr<const ChunkTable> last_table_;
};

}  // namespace sluice::detail::hdf5
