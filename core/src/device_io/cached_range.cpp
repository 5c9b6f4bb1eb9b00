#include "device_io/cached_range.hpp"

#include <algorithm>
#include <limits>

#include "arrays/read_in_parts.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {
namespace {

/// Returns why the array is not one plain row-major range, or null. The text follows the array's
/// name in an error message.
const char* why_not_in_one_piece(const ArrayDescription& array) {
  if (array.box().count() == 0) return nullptr;
  if (array.is_decoded() || (!array.boxes.empty() && array.boxes.front().chunk_extents))
    return "is compressed, or stored in another way that has to be decoded";
  if (array.boxes.size() != 1 || !array.other_files.empty()) return "is stored in several pieces";
  if (array.is_big_endian && array.element_bytes() > 1) return "is big-endian";
  const auto long_axes = std::ranges::count_if(array.shape, [](auto size) { return size > 1; });
  return array.is_column_major && long_axes > 1 ? "is stored by columns" : nullptr;
}

CachedRange range_of(const StoredArray& stored, ValueType type) {
  const ArrayDescription& array = *stored.description();
  array.require_readable();
  if (type != array.type) {
    fail(ErrorKind::invalid_argument, "{} is {}, but the CachedArray is {}", array.title(),
         array.type_name, to_string(type));
  }
  if (stored.start() || !stored.fixed_axes().empty())
    fail(ErrorKind::invalid_argument, "a CachedArray takes all of {}, and no box", array.title());
  if (const char* reason = why_not_in_one_piece(array)) {
    fail(ErrorKind::unavailable,
         "{} {}, and a CachedArray needs its values row-major in one piece, as sluice::save "
         "stores a LayoutRight View",
         array.title(), reason);
  }
  array.file->require_unchanged();
  const std::uint64_t count = array.box().count();
  return {array.file->storage(), count == 0 ? 0 : array.boxes.front().offset, count,
          array.element_bytes()};
}

}  // namespace

CachedRange::CachedRange(const Storage& from, std::uint64_t offset, std::uint64_t values,
                         std::size_t size_of_one)
    : storage(from),
      bytes{offset, values * size_of_one},
      value_bytes(size_of_one),
      title("the CachedArray of " + storage.name()) {
  if (values > std::numeric_limits<std::uint64_t>::max() / size_of_one) {
    fail(ErrorKind::out_of_range, "{} does not hold {} values of {} bytes", storage.name(), values,
         size_of_one);
  }
  storage.state()->volume.require_inside(Direction::read, bytes);
}

CachedRange::CachedRange(const StoredArray& array, ValueType type)
    : CachedRange(range_of(array, type)) {
  title = array.description()->title();
  file = array.description()->file;
  if (array.is_checksummed()) checksummed_array = array;
}

void CachedRange::verify_checksums() const {
  if (checksummed_array) verify_boxes(*checksummed_array);
}

}  // namespace sluice::detail
