#pragma once

#include "arrays/chunk_sink.hpp"
#include "arrays/pipeline.hpp"

namespace sluice::detail {

/// Compresses Views into chunks, each on the processor whose memory holds the View.
class Compression {
 public:
  explicit Compression(const Options& options) : pipeline_(Direction::write, options) {}

  /// Adds a box. `view` holds the box's elements, and its memory must stay valid until the last
  /// `run` has ended.
  void add(const ArraySpec& array, const StoredBox& stored, const PlacedView& view,
           const std::optional<kernels::Conversion>& conversion = std::nullopt);

  [[nodiscard]] std::uint64_t value_bytes() const { return value_bytes_; }
  [[nodiscard]] int node() const { return node_; }

  /// Sends the chunks to `sink`, starting at `offset`. Their order does not depend on timing.
  Receipt run(ChunkSink& sink, std::uint64_t offset, const RequestContext& context);

  // The results of the last `run`. Boxes are numbered in the order in which they were added.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] const std::vector<StoredChunk>& chunks_of(std::size_t box) const {
    return pipeline_.plans[box].new_table->all;
  }
  /// The box's checksums, followed by the sizes of its side indexes, encoded as in the file.
  [[nodiscard]] std::string table_of(std::size_t box) const;

 private:
  std::deque<ArraySpec> arrays_;
  Pipeline pipeline_;
  std::uint64_t value_bytes_ = 0;
  int node_ = any_node;
  std::uint64_t end_ = 0;
};

}  // namespace sluice::detail
