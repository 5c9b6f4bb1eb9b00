// The safetensors format: the length of a JSON header, that header, and the values with no gaps.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <functional>
#include <utility>

#include "formats/formats.hpp"
#include "formats/json.hpp"
#include "formats/safetensors_checksums.hpp"

namespace sluice::detail {
namespace {

using namespace std::string_view_literals;

using safetensors::checksums_key;
using safetensors::length_bytes;

constexpr std::string_view metadata_key = "__metadata__";

/// One tensor of the header. A model has thousands, so each description is built in place.
struct HeaderEntry {
  [[nodiscard]] bool is_complete() const {
    return has_type && has_shape && offset_count == 2 && offsets[0] <= offsets[1];
  }

  std::shared_ptr<ArrayDescription> array;
  std::array<std::uint64_t, 2> offsets{};
  std::size_t offset_count = 0;
  bool has_type = false;
  bool has_shape = false;
};

class HeaderReader {
 public:
  explicit HeaderReader(std::shared_ptr<const OpenFile> file) : file_(std::move(file)) {}

  void take(JsonPath path, const JsonValue& value) {
    if (path.empty()) return;
    const auto* text = std::get_if<std::string_view>(&value);
    if (path[0] == metadata_key) {
      if (path.size() == 2 && text != nullptr) set_metadata(path[1], *text);
    } else if (path.size() == 1) {
      require_at_most("the number of arrays", entries.size() + 1, max_arrays);
      entries.push_back({std::make_shared<ArrayDescription>(file_, std::string(path[0]))});
    } else if (path[1] == "dtype"sv) {
      require(text != nullptr && path.size() == 2, path);
      entries.back().array->type_name = *text;
      entries.back().has_type = true;
    } else if (path[1] == "shape"sv || path[1] == "data_offsets"sv) {
      take_count(path, value);
    }
  }

  std::vector<HeaderEntry> entries;
  Attributes attributes;
  /// Whether the metadata contains Sluice's checksums, even under a damaged key.
  bool mentions_checksums = false;

 private:
  void set_metadata(std::string_view key, std::string_view text) {
    require_at_most("the number of attributes", attributes.all().size(), max_arrays);
    const bool looks_like_them = safetensors::looks_like_checksums(text);
    mentions_checksums |= key == checksums_key || looks_like_them;
    if (key != checksums_key || !looks_like_them) attributes.set(std::string(key), text);
  }

  void take_count(JsonPath path, const JsonValue& value) {
    constexpr std::size_t longest_list = 64;
    HeaderEntry& entry = entries.back();
    const bool is_shape = path[1] == "shape"sv;
    std::vector<std::uint64_t>& shape = entry.array->shape;
    if (path.size() == 2) {
      require(value == JsonValue(JsonMark::list), path);
      if (is_shape) {
        entry.has_shape = true;
        shape.clear();
      } else {
        entry.offset_count = 0;
      }
      return;
    }
    const auto* count = std::get_if<std::uint64_t>(&value);
    require(count != nullptr && (!is_shape || shape.size() < longest_list), path);
    if (is_shape) {
      shape.push_back(*count);
    } else {
      entry.offsets.at(entry.offset_count++ % 2) = *count;
    }
  }

  void require(bool holds, JsonPath path) const {
    if (!holds) file_->fail_damaged("{} has a wrong {}", in_quotes(path[0]), in_quotes(path[1]));
  }

  std::shared_ptr<const OpenFile> file_;
};

void describe_entry(const HeaderEntry& entry, std::uint64_t data_start) {
  ArrayDescription& array = *entry.array;
  const OpenFile& file = *array.file;
  array.data_start = data_start;
  const Extent range{entry.offsets[0], entry.offsets[1] - entry.offsets[0]};
  // Test first, since building the message would cost more than everything else for a tensor.
  if (const Extent data{data_start, entry.offsets[1]}; !file.holds(data))
    file.require_inside(data, "the data up to " + in_quotes(array.name));
  const auto type = type_named(array.type_name, &TypeInfo::in_safetensors);
  if (!type) {
    return array.refuse(fmt::format("has the type {}, which Sluice does not read",
                                    in_quotes(std::exchange(array.type_name, "unknown"))));
  }
  const std::uint64_t bytes = array.set_values(*type, std::move(array.shape));
  if (bytes != range.size) {
    file.fail_damaged("{} has {} bytes, but {} of the shape {} takes {}", in_quotes(array.name),
                      range.size, array.type_name, shape_text(array.shape), bytes);
  }
  if (!array.refusal)
    array.boxes.push_back(array.stored_box(array.box(), data_start + range.offset));
}

}  // namespace

Contents describe_safetensors(const std::shared_ptr<const OpenFile>& file) {
  std::uint64_t length = 0;
  std::memcpy(&length, file->read({0, length_bytes}, "its header").data(), length_bytes);
  if (length > max_header_bytes) {
    file->fail_damaged("its header has {} bytes, above the limit of {}", length, max_header_bytes);
  }
  const std::string header = file->read({length_bytes, length}, "its header");
  HeaderReader reader(file);
  visit_json(*file, header, [&](auto path, const JsonValue& value) { reader.take(path, value); });

  for (const HeaderEntry& entry : reader.entries) {
    if (!entry.is_complete())
      file->fail_damaged("{} lacks a type, a shape or two ascending offsets",
                         in_quotes(entry.array->name));
  }
  if (!std::ranges::is_sorted(reader.entries, {}, &HeaderEntry::offsets))
    std::ranges::sort(reader.entries, {}, &HeaderEntry::offsets);
  const std::uint64_t data_bytes = reader.entries.empty() ? 0 : reader.entries.back().offsets[1];
  const auto checksums = reader.mentions_checksums && file->options().check
                             ? safetensors::find_checksums(*file, header, data_bytes)
                             : std::nullopt;
  safetensors::Boxes boxes;
  const HeaderEntry* before = nullptr;
  for (const HeaderEntry& entry : reader.entries) {
    if (before != nullptr && entry.offsets[0] < before->offsets[1]) {
      file->fail_damaged("{} and {} overlap", in_quotes(before->array->name),
                         in_quotes(entry.array->name));
    }
    describe_entry(entry, length_bytes + length);
    before = &entry;
    if (!checksums) continue;
    if (entry.array->refusal) file->fail_damaged("{}", entry.array->refusal->what());
    boxes.emplace_back(&entry.array->boxes.front(), entry.array->element_bytes());
  }
  if (checksums && safetensors::assign_tables(boxes, checksums->first) != checksums->end)
    file->fail_damaged("its checksums do not fit its arrays");

  ArrayMap arrays;
  for (HeaderEntry& entry : reader.entries) arrays.add(std::move(entry.array));
  return contents_with(std::move(arrays), std::move(reader.attributes));
}

FileFrame lay_out_safetensors(std::span<PlannedArray> arrays, const Attributes& attributes) {
  // Arrays with wider elements come first, which keeps all of them aligned.
  std::vector<PlannedArray*> order;
  for (PlannedArray& array : arrays) order.push_back(&array);
  std::ranges::stable_sort(order, std::greater<>(), &PlannedArray::element_bytes);

  std::string header = "{";
  safetensors::Boxes boxes;
  std::uint64_t bytes = 0;
  for (PlannedArray* array : order) {
    StoredBox& stored = array->boxes.front();
    stored.offset = bytes;
    bytes += stored.size;
    boxes.emplace_back(&stored, array->element_bytes());
    header += fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}},)",
                          json_string(array->name), type_info_of(array->type).in_safetensors,
                          fmt::join(array->shape, ","), stored.offset, bytes);
  }
  header += fmt::format(R"("{}":{{)", metadata_key);
  // The checksums count as metadata, and model loaders reject metadata that has no "format".
  if (attributes.all().empty()) header += R"("format":"pt",)";
  for (const auto& [key, value] : attributes.all()) {
    if (!is_number(value) && !std::holds_alternative<std::string>(value))
      fail(ErrorKind::invalid_argument, "safetensors cannot hold the vector {}; use .h5",
           in_quotes(key));
    const std::string text = attribute_text(value);
    if (key != checksums_key) {
      header += fmt::format("{}:{},", json_string(key), json_string(text));
    } else if (!safetensors::looks_like_checksums(text)) {
      // Checksums that were copied with another file's metadata are silently replaced by the new
      // ones. Any other text under this key is an error.
      fail(ErrorKind::invalid_argument, "Sluice keeps its checksums under the key {}; use another",
           in_quotes(key));
    }
  }
  return safetensors::frame_with_checksums(header, boxes, bytes);
}

}  // namespace sluice::detail
