#pragma once

#include <optional>

#include "formats/chunk_grid.hpp"
#include "formats/hdf5/library_filters.hpp"

namespace sluice::detail::hdf5 {

/// The filter pipeline of a chunked dataset. Sluice runs it itself, because libhdf5 does not check
/// the size of a decoded chunk, and treats whatever follows a short chunk as values.
class Filters {
 public:
  /// `subject` names the dataset in messages.
  Filters(hid_t creation, std::size_t chunk_bytes, std::string subject);
  /// The filters of the arrays that Sluice compresses. They need no `Scope`.
  [[nodiscard]] static Filters shuffle_and_deflate(std::size_t element_bytes,
                                                   std::size_t chunk_bytes, std::string subject) {
    return {{{H5Z_FILTER_SHUFFLE, "", {static_cast<unsigned>(element_bytes)}},
             {H5Z_FILTER_DEFLATE, "", {}}},
            chunk_bytes,
            std::move(subject)};
  }

  [[nodiscard]] bool exist() const { return !filters_.empty(); }
  /// Whether libhdf5 must run a filter. If so, `decode` needs a `Scope`, which this object must not
  /// outlive.
  [[nodiscard]] bool need_library() const;
  /// Whether the filters are the same as in the arrays that Sluice compresses.
  [[nodiscard]] bool are_shuffle_and_deflate(std::size_t element_bytes) const;

  /// See `ChunkGrid::unfilter`.
  [[nodiscard]] const std::byte* decode(std::span<const std::byte> chunk, std::uint32_t skipped,
                                        ChunkGrid::Buffers& buffers) const;

 private:
  Filters(std::vector<Filter> filters, std::size_t chunk_bytes, std::string subject)
      : filters_(std::move(filters)), chunk_bytes_(chunk_bytes), subject_(std::move(subject)) {}

  void require(bool holds, const char* fault) const;
  [[nodiscard]] std::span<const std::byte> undo(const Filter& filter,
                                                std::span<const std::byte> chunk,
                                                ChunkBuffer& spare) const;
  /// `remaining` has a bit for each filter that is still to be undone.
  [[nodiscard]] const std::byte* undo_by_library(std::uint32_t remaining,
                                                 std::span<const std::byte> chunk,
                                                 ChunkBuffer& spare) const;

  std::vector<Filter> filters_;
  std::size_t chunk_bytes_;
  std::string subject_;
  mutable std::optional<LibraryFilters> library_;
  /// The filters that `library_` runs.
  mutable std::uint32_t in_library_ = 0;
};

}  // namespace sluice::detail::hdf5
