// The safetensors format: the length of a JSON header, that header, and the values with no gaps.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <deque>

#include "formats/formats.hpp"
#include "formats/json.hpp"

namespace sluice::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t length_bytes = 8;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::string_view checksums_key = "sluice.checksums";
/// Other writers end with fewer spaces.
constexpr std::string_view header_closing = "\"}}        ";

/// What stands in the header before the digits of all checksums. It has the header's own length, so
/// that it is not found in a file that another program has made from these tensors and metadata.
std::string checksums_lead(std::uint64_t header_bytes, std::size_t block_bytes) {
  return fmt::format(R"("{}":"1 {:09} {:012} )", checksums_key, header_bytes, block_bytes);
}

/// Large, since every reader has to parse the digits of all of them.
std::size_t block_bytes_for(std::uint64_t all_bytes) {
  constexpr std::size_t most_blocks = 1 << 18;
  return std::max(256 * kib, std::bit_ceil(all_bytes / most_blocks));
}

/// Gives the boxes their checksums, in the order of their offsets. Returns where those end.
std::uint64_t assign_tables(std::span<const std::pair<StoredBox*, std::size_t>> boxes,
                            ChecksumTable next) {
  for (const auto& [box, cell_bytes] : boxes) {
    box->checksums = next;
    const Blocks blocks(box->cells.extents, cell_bytes, next.block_bytes);
    next.offset = next.range_of({0, blocks.count()}).end();
  }
  return next.offset;
}

struct HeaderEntry {
  std::string name;
  std::optional<std::string> dtype{};
  std::optional<std::vector<std::uint64_t>> shape{};
  std::vector<std::uint64_t> offsets{};
};

class HeaderReader {
 public:
  explicit HeaderReader(const OpenFile& file) : file_(file) {}

  void take(std::span<const std::string> path, const JsonValue& value) {
    if (path.empty()) return;
    const auto* text = std::get_if<std::string_view>(&value);
    if (path[0] == metadata_key) {
      if (path.size() == 2 && text != nullptr) set_metadata(path[1], *text);
    } else if (path.size() == 1) {
      require_at_most("the number of arrays", entries.size() + 1, max_arrays);
      entries.push_back({path[0]});
    } else if (path[1] == "dtype"sv) {
      require(text != nullptr && path.size() == 2, path);
      entries.back().dtype = *text;
    } else if (path[1] == "shape"sv || path[1] == "data_offsets"sv) {
      take_count(path, value);
    }
  }

  std::deque<HeaderEntry> entries;
  Attributes attributes;

 private:
  void set_metadata(const std::string& key, std::string_view text) {
    require_at_most("the number of attributes", attributes.all().size(), max_arrays);
    if (key != checksums_key) attributes.set(key, text);
  }

  void take_count(std::span<const std::string> path, const JsonValue& value) {
    constexpr std::size_t longest_list = 64;
    HeaderEntry& entry = entries.back();
    const bool is_shape = path[1] == "shape"sv;
    if (path.size() == 2) {
      require(value == JsonValue(JsonMark::list), path);
      std::vector<std::uint64_t>& list = is_shape ? entry.shape.emplace() : entry.offsets;
      list.clear();
      return list.reserve(2);
    }
    std::vector<std::uint64_t>& counts = is_shape ? *entry.shape : entry.offsets;
    require(std::holds_alternative<std::uint64_t>(value) && counts.size() < longest_list, path);
    counts.push_back(std::get<std::uint64_t>(value));
  }

  void require(bool holds, std::span<const std::string> path) const {
    if (!holds) file_.fail_damaged("{} has a wrong {}", in_quotes(path[0]), in_quotes(path[1]));
  }

  const OpenFile& file_;
};

ArrayDescription describe_entry(const std::shared_ptr<const OpenFile>& file, HeaderEntry& entry,
                                std::uint64_t data_start) {
  ArrayDescription array(file, std::move(entry.name));
  const Extent range{entry.offsets[0], entry.offsets[1] - entry.offsets[0]};
  // Asked first, since the message would cost more than all else that a tensor needs.
  if (const Extent data{data_start, entry.offsets[1]}; !file->holds(data))
    file->require_inside(data, "the data up to " + in_quotes(array.name));
  const auto type = type_called(*entry.dtype, &TypeFacts::in_safetensors);
  if (!type) {
    array.shape = std::move(*entry.shape);
    array.refuse(
        fmt::format("has the type {}, which Sluice does not read", in_quotes(*entry.dtype)));
    return array;
  }
  const std::uint64_t bytes = array.set_values(*type, std::move(*entry.shape));
  if (bytes != range.size) {
    file->fail_damaged("{} has {} bytes, but {} of the shape {} takes {}", in_quotes(array.name),
                       range.size, array.type_name, shape_text(array.shape), bytes);
  }
  if (!array.refusal) array.boxes.push_back({array.cells(), data_start + range.offset});
  return array;
}

/// Whether the file is as Sluice has written it.
bool find_checksums(const OpenFile& file, const std::string& header,
                    std::vector<ArrayDescription>& arrays) {
  const std::size_t block_bytes = block_bytes_for(file.size() - length_bytes - header.size());
  const std::string lead = checksums_lead(header.size(), block_bytes);
  const std::size_t found = header.find(lead);
  const std::size_t digits_end = header.rfind(header_closing);
  if (found == std::string::npos || digits_end == std::string::npos) return false;
  std::vector<std::pair<StoredBox*, std::size_t>> boxes;
  for (ArrayDescription& array : arrays) {
    for (StoredBox& box : array.boxes) boxes.emplace_back(&box, array.cell_bytes());
  }
  const std::uint64_t end =
      assign_tables(boxes, {length_bytes + found + lead.size(), block_bytes, true});
  if (end - length_bytes != digits_end) file.fail_damaged("its checksums do not fit its arrays");
  return true;
}

}  // namespace

FileContents describe_safetensors(const std::shared_ptr<const OpenFile>& file) {
  std::uint64_t length = 0;
  std::memcpy(&length, file->read({0, length_bytes}, "its header").data(), length_bytes);
  require_at_most(fmt::format("the header of {}, in bytes,", file->name()).c_str(), length,
                  max_header_bytes);
  const std::string header = file->read({length_bytes, length}, "its header");
  HeaderReader reader(*file);
  visit_json(*file, header, [&](auto path, const JsonValue& value) { reader.take(path, value); });

  for (const HeaderEntry& entry : reader.entries) {
    if (!entry.dtype || !entry.shape || entry.offsets.size() != 2 ||
        entry.offsets[0] > entry.offsets[1])
      file->fail_damaged("{} lacks a type, a shape or two ascending offsets",
                         in_quotes(entry.name));
  }
  if (!std::ranges::is_sorted(reader.entries, {}, &HeaderEntry::offsets))
    std::ranges::sort(reader.entries, {}, &HeaderEntry::offsets);
  std::vector<ArrayDescription> arrays;
  arrays.reserve(reader.entries.size());
  std::uint64_t taken = 0;
  for (HeaderEntry& entry : reader.entries) {
    if (entry.offsets[0] < taken)
      file->fail_damaged("{} and {} overlap", in_quotes(arrays.back().name), in_quotes(entry.name));
    taken = entry.offsets[1];
    arrays.push_back(describe_entry(file, entry, length_bytes + length));
  }
  const bool is_own = find_checksums(*file, header, arrays);

  FileContents contents;
  for (ArrayDescription& array : arrays) contents.add(std::move(array));
  // Of tied tensors, safetensors stores one, and notes the other names here.
  for (const auto& [key, value] : reader.attributes.all()) {
    if (!is_own && contents.arrays.contains(std::get<std::string>(value)))
      contents.aliases[key] = std::get<std::string>(value);
  }
  contents.attributes = std::move(reader.attributes);
  return contents;
}

FileFrame lay_out_safetensors(std::span<PlannedArray> arrays, const Attributes& attributes) {
  // Wide values come first, which leaves all of them aligned.
  std::vector<PlannedArray*> order;
  for (PlannedArray& array : arrays) order.push_back(&array);
  std::ranges::stable_sort(order, std::greater<>(), &PlannedArray::cell_bytes);

  std::string header = "{";
  std::vector<std::pair<StoredBox*, std::size_t>> boxes;
  std::uint64_t bytes = 0;
  for (PlannedArray* array : order) {
    StoredBox& box = array->boxes.front();
    box.offset = bytes;
    bytes += box.cells.count() * array->cell_bytes();
    boxes.emplace_back(&box, array->cell_bytes());
    header += fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}},)",
                          json_string(array->name), facts_of(array->type).in_safetensors,
                          fmt::join(array->shape, ","), box.offset, bytes);
  }
  header += fmt::format(R"("{}":{{)", metadata_key);
  for (const auto& [key, value] : attributes.all()) {
    if (key != checksums_key)
      header += fmt::format("{}:{},", json_string(key), json_string(attribute_text(value)));
  }

  const std::size_t block_bytes = block_bytes_for(bytes);
  const std::uint64_t digits_start =
      length_bytes + header.size() + checksums_lead(0, block_bytes).size();
  const std::uint64_t digits_end = assign_tables(boxes, {digits_start, block_bytes, true});
  std::string closing(header_closing);
  const std::uint64_t data_start =
      round_up(digits_end + closing.size(), bytes >= mib ? 4 * kib : 64);
  const std::uint64_t length = data_start - length_bytes;
  require_at_most("the header of a safetensors file, in bytes,", length, max_header_bytes);
  closing.resize(data_start - digits_end, ' ');
  for (const auto& [box, cell_bytes] : boxes) box->offset += data_start;
  const std::string opening = std::string(reinterpret_cast<const char*>(&length), length_bytes) +
                              header + checksums_lead(length, block_bytes);
  return {data_start + bytes, {{0, opening}, {digits_end, closing}}};
}

}  // namespace sluice::detail
