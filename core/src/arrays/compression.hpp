#pragma once

#include "arrays/chunk_sink.hpp"
#include "arrays/pipeline.hpp"

namespace sluice::detail {

/// The compression of some Views into chunks, where each View lives.
class Compression {
 public:
  explicit Compression(const Options& options) : pipeline_(Direction::write, options) {}

  /// `view` has the elements of the box, and must last until the last `run` has ended.
  void add(const ArrayHeading& array, const StoredBox& stored, const PlacedView& view,
           const std::optional<kernels::Conversion>& conversion = std::nullopt);

  [[nodiscard]] std::uint64_t value_bytes() const { return value_bytes_; }
  [[nodiscard]] int node() const { return node_; }

  /// The chunks go to `sink` from `offset` on, in an order that does not depend on timing.
  Receipt run(ChunkSink& sink, std::uint64_t offset, const RequestContext& context);

  // What the last run has made. Boxes are numbered as they were added.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] const std::vector<StoredChunk>& chunks_of(std::size_t box) const {
    return pipeline_.plans[box].new_table->all;
  }
  /// Its checksums and the sizes of its side indexes, as a file has them.
  [[nodiscard]] std::string table_of(std::size_t box) const;

 private:
  std::deque<ArrayHeading> arrays_;
  Pipeline pipeline_;
  std::uint64_t value_bytes_ = 0;
  int node_ = any_node;
  std::uint64_t end_ = 0;
};

}  // namespace sluice::detail
