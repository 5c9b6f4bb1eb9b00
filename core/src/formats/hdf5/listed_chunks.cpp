// The chunks of a box from a box list. Reading them does not need libhdf5.

#include "formats/formats.hpp"
#include "formats/hdf5/chunk_index.hpp"
#include "formats/hdf5/filters.hpp"

namespace sluice::detail {
namespace {

class ListedChunks final : public ChunkGrid {
 public:
  ListedChunks(const ArrayDescription& array, const StoredBox& stored)
      : table_(
            std::make_shared<ChunkTable>(IndexBox{{}, stored.box.extents}, *stored.chunk_extents)),
        filters_(hdf5::Filters::shuffle_and_deflate(
            array.element_bytes(), product(table_->extents) * array.element_bytes(),
            array.title())) {
    file = array.file.get();
    identity = stored.offset;
    extents = table_->extents;
    held = stored.box.extents;
    fill_value.assign(array.element_bytes(), '\0');
    has_filters = true;
    side_index_list = stored.side_index_list(array.element_bytes());
    const std::string title = array.title();
    std::ranges::transform(stored.chunks, table_->all.begin(), [&](const StoredChunk& chunk) {
      return hdf5::checked_chunk(*file, title, {chunk.offset, chunk.size}, 0);
    });
    add_side_indexes(*table_, title);
  }

  [[nodiscard]] std::shared_ptr<const ChunkTable> locate(
      const IndexBox& /*wanted*/) const override {
    return table_;
  }
  [[nodiscard]] const std::byte* unfilter(std::span<const std::byte> stored,
                                          std::uint32_t skipped_filters,
                                          Buffers& buffers) const override {
    return filters_.decode(stored, skipped_filters, buffers);
  }

 private:
  std::shared_ptr<ChunkTable> table_;
  hdf5::Filters filters_;
};

}  // namespace

std::shared_ptr<const ChunkGrid> listed_chunks(const ArrayDescription& array,
                                               const StoredBox& stored) {
  return std::make_shared<const ListedChunks>(array, stored);
}

}  // namespace sluice::detail
