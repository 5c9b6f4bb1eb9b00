#pragma once

#include "formats/chunk_grid.hpp"
#include "formats/fields.hpp"
#include "formats/hdf5/raw_metadata.hpp"

// The structures that say where a dataset's chunks lie. libhdf5 takes microseconds for each chunk,
// and only on a caller's thread. So Sluice reads the usual ones by itself.
namespace sluice::detail::hdf5 {

/// Throws `wrong_bytes` unless the range can be a chunk of the file.
[[nodiscard]] StoredChunk checked_chunk(const OpenFile& file, const std::string& title,
                                        Extent range, std::uint64_t skipped_filters);

class ChunkIndex {
 public:
  struct Subject {
    /// Names the dataset in messages.
    std::string title;
    std::size_t rank;
    /// To which the dataset can grow.
    Index largest_extents;
  };

  /// `header` is the address of a chunked dataset.
  ChunkIndex(const OpenFile& file, const Addressing& addressing, std::uint64_t header,
             Subject subject);

  /// False for the indexes that newer files have for datasets that can grow without a limit.
  [[nodiscard]] bool is_known() const { return kind_ != Kind::other; }
  /// Fills in the chunks that have been written.
  void locate(ChunkTable& table) const;

 private:
  enum class Kind { other, btree, single_chunk, fixed_array };
  class BtreeWalk;

  void require(bool holds) const;
  /// Nothing for the undefined address.
  [[nodiscard]] std::optional<std::uint64_t> take_address(Fields& fields) const;
  void read_fixed_array(ChunkTable& table) const;

  const OpenFile& file_;
  Addressing addressing_;
  Subject subject_;
  Kind kind_ = Kind::other;
  std::size_t chunk_bytes_ = 1;
  std::optional<std::uint64_t> offset_;
  /// Of a single chunk.
  std::optional<std::uint64_t> filtered_size_;
  std::uint64_t skipped_filters_ = 0;
};

}  // namespace sluice::detail::hdf5
