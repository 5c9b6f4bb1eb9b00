#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// Memory that is not initialized, so that a chunk's declared size costs nothing until it is used.
class ChunkBuffer {
 public:
  /// Growing loses the bytes.
  std::span<std::byte> resize(std::size_t size);
  [[nodiscard]] std::span<std::byte> bytes() const { return {memory_.get(), size_}; }

 private:
  std::unique_ptr<std::byte[]> memory_;  // NOLINT(modernize-avoid-c-arrays)
  std::size_t capacity_ = 0;
  std::size_t size_ = 0;
};

struct Filter {
  H5Z_filter_t id;
  std::string name;
  std::vector<unsigned> parameters;
};

/// The filter pipeline of a chunked dataset. libhdf5 does not check the size of a decoded chunk,
/// and takes whatever lies behind a short one for values. So Sluice runs the pipeline.
class Filters {
 public:
  /// `subject` names the dataset in messages.
  Filters(hid_t creation, std::size_t chunk_bytes, std::string subject);
  ~Filters();

  /// Turns a stored chunk into its values, or throws. `skipped` has a bit for each filter that the
  /// writer left out.
  void decode(ChunkBuffer& chunk, std::uint32_t skipped);

 private:
  class LibraryPipeline;

  void require(bool holds, const char* fault) const;
  /// False for a filter that only libhdf5 can run.
  bool undo(const Filter& filter, ChunkBuffer& chunk);
  /// `remaining` has a bit for each filter that is still to be undone.
  void undo_by_library(std::uint32_t remaining, ChunkBuffer& chunk);

  std::vector<Filter> filters_;
  std::size_t chunk_bytes_;
  std::string subject_;
  ChunkBuffer spare_;
  std::unique_ptr<LibraryPipeline> library_;
  /// The filters that `library_` runs.
  std::uint32_t in_library_ = 0;
};

}  // namespace sluice::detail::hdf5
