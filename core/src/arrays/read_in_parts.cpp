#include "arrays/read_in_parts.hpp"

#include <sluice/buffer.hpp>

#include "arrays/tiling.hpp"
#include "formats/description.hpp"

namespace sluice::detail {
namespace {

Receipt read_box_in_parts(const StoredArray& array, const IndexBox& all, Space space, Path path,
                          const std::function<void(ConstSpan)>& take) {
  constexpr std::size_t part_bytes = 64 * mib;
  const ValueType type = array.type();
  const std::size_t element_bytes = array.description()->element_bytes();
  const auto rank = static_cast<unsigned>(array.shape().size());
  if (all.count() == 0) return {};
  const Buffer buffer(space, std::min(part_bytes, all.count() * element_bytes));
  const Tiling parts(all, row_major_layout(all.extents, element_bytes), {part_bytes, part_bytes});
  Receipt receipt;
  for (std::uint64_t number = 0; number < parts.count(); ++number) {
    IndexBox part = parts.tile(number);
    const Span memory = buffer.span(0, part.count() * element_bytes);
    const std::vector<std::uint64_t> shape(part.extents.end() - rank, part.extents.end());
    part.start.back() *= type_info_of(type).values_per_element();
    const std::vector<std::uint64_t> start(part.start.end() - rank, part.start.end());
    receipt += read(Stream{}, {type, memory.data(), space, shape}, array.at(start), {.path = path});
    take(memory);
  }
  return receipt;
}

}  // namespace

Receipt read_in_parts(const StoredArray& array, Space space, Path path,
                      const std::function<void(ConstSpan, std::uint64_t)>& take) {
  std::uint64_t offset = 0;
  return read_box_in_parts(array, array.description()->box(), space, path, [&](ConstSpan part) {
    take(part, std::exchange(offset, offset + part.size()));
  });
}

void verify_boxes(const StoredArray& array) {
  for (const StoredBox& stored : array.description()->boxes)
    read_box_in_parts(array, stored.box, Space::host, Path::automatic, [](ConstSpan) {});
}

void verify_array(const StoredArray& array, const Progress& progress) {
  const ArrayDescription& stored = *array.description();
  stored.require_readable(true);
  if (array.is_checksummed() && !stored.is_verified_by_decoder) {
    return (void)read_box_in_parts(array, stored.box(), Space::host, Path::automatic,
                                   [&](ConstSpan) { progress(); });
  }
  if (stored.decoder) stored.decoder->verify(progress);
  if (!stored.decoder && !stored.boxes.empty())
    stored.file->read_written_parts({stored.boxes.front().offset, stored.boxes.front().size},
                                    progress);
  stored.file->require_unchanged();
}

}  // namespace sluice::detail
