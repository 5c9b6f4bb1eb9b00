#pragma once

#include "formats/chunk_grid.hpp"
#include "formats/fields.hpp"
#include "formats/hdf5/raw_metadata.hpp"

// HDF5's chunk indexes, which hold the locations of a dataset's chunks. libhdf5 needs microseconds
// per chunk, and may run only on a caller's thread, so Sluice parses the common kinds of index
// itself.
namespace sluice::detail::hdf5 {

/// Throws `wrong_bytes` unless `range` is a plausible chunk of the file.
[[nodiscard]] StoredChunk checked_chunk(const OpenFile& file, const std::string& title,
                                        Extent range, std::uint64_t skipped_filters);

class ChunkIndex {
 public:
  struct Subject {
    /// Names the dataset in messages.
    std::string title;
    std::size_t rank;
    /// The maximum extents to which the dataset can grow.
    Index largest_extents;
  };

  /// `header` is the address of a chunked dataset's object header.
  ChunkIndex(const OpenFile& file, const Addressing& addressing, std::uint64_t header,
             Subject subject);

  /// Whether Sluice can parse the index. False for the kinds that newer files use for datasets with
  /// unlimited dimensions.
  [[nodiscard]] bool is_known() const { return kind_ != Kind::other; }
  /// Fills in the locations of the chunks that have been written.
  void locate(ChunkTable& table) const;

 private:
  enum class Kind { other, btree, single_chunk, fixed_array };
  class BtreeWalk;

  void require(bool holds) const;
  /// Returns nullopt for HDF5's undefined address.
  [[nodiscard]] std::optional<std::uint64_t> take_address(FieldReader& fields) const;
  void read_fixed_array(ChunkTable& table) const;

  const OpenFile& file_;
  Addressing addressing_;
  Subject subject_;
  Kind kind_ = Kind::other;
  std::size_t chunk_bytes_ = 1;
  std::optional<std::uint64_t> offset_;
  /// These two apply only to a single-chunk index.
  std::optional<std::uint64_t> filtered_size_;
  std::uint64_t skipped_filters_ = 0;
};

}  // namespace sluice::detail::hdf5
