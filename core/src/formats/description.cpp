#include "formats/description.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

namespace sluice::detail {
namespace {

class HeaderContents final : public FileContents {
 public:
  HeaderContents(ArrayMap arrays, Attributes attributes)
      : arrays_(std::move(arrays)), attributes_(std::move(attributes)) {}

  [[nodiscard]] const ArrayMap& arrays() const override { return arrays_; }
  [[nodiscard]] std::shared_ptr<const ArrayDescription> find(
      const std::string& name) const override {
    return arrays_.named(name);
  }
  [[nodiscard]] const Attributes& attributes() const override { return attributes_; }

  // safetensors stores one of several tied tensors, and maps the other names to it in the metadata.
  [[nodiscard]] std::optional<std::string> tied_to(const std::string& name) const override {
    if (!attributes_.contains(name)) return std::nullopt;
    auto stored = attributes_.get<std::string>(name);
    return arrays_.contains(stored) ? std::optional(std::move(stored)) : std::nullopt;
  }

 private:
  ArrayMap arrays_;
  Attributes attributes_;
};

/// Chooses the chunk shape of a compressed box. A chunk is contiguous in the row-major box and
/// consists of whole checksum blocks, so the box is cut along one axis. Each rank chooses without
/// knowing the other ranks' boxes, by a rule that gives equal boxes equal chunks.
void choose_chunks(StoredBox& stored, const ArraySpec& array) {
  // Other HDF5 readers have a chunk cache of 1 MiB by default.
  constexpr std::size_t chunk_bytes = 1 * mib;
  constexpr std::size_t block_bytes = 64 * kib;
  const std::size_t element_bytes = array.element_bytes();
  const Index whole = array.box().extents;
  const auto& [start, extents] = stored.box;
  stored.checksums = {0, block_bytes};
  const Index block = stored.blocks(element_bytes).extents;
  Index& chunk = stored.chunk_extents.emplace(Blocks(extents, element_bytes, chunk_bytes).extents);
  unsigned axis = max_rank - 1;
  while (axis > array.outer_axis() && chunk[axis] == extents[axis]) --axis;
  const std::uint64_t rows = extents[axis];
  const std::uint64_t row_bytes = row_major(extents, element_bytes)[axis];
  if (rows < whole[axis] && whole[axis] % rows == 0 && start[axis] % rows == 0) {
    // The array can be an ordinary chunked dataset if equal boxes divide into chunks without
    // padding.
    const std::uint64_t even = largest_divisor(rows, chunk[axis]);
    const std::uint64_t even_block =
        std::min(block_bytes, largest_divisor(even, block[axis]) * row_bytes);
    if (even == rows) return;
    if (even * row_bytes >= chunk_bytes / 8 && even_block >= block_bytes / 16) {
      chunk[axis] = even;
      stored.checksums->block_bytes = even_block;
      return;
    }
  }
  if (rows == whole[axis] || axis != array.outer_axis()) {
    // Even out the chunk sizes, since the last chunk is padded.
    const std::uint64_t count = divide_up(rows, round_down(chunk[axis], block[axis]));
    if (chunk[axis] < rows) chunk[axis] = round_up(divide_up(rows, count), block[axis]);
    return;
  }
  // Round to a power of two, so that boxes of arbitrary lengths share a few chunk sizes.
  const std::uint64_t block_rows = std::max<std::uint64_t>(block_bytes / row_bytes, 1);
  chunk[axis] = std::min(std::bit_ceil(rows), round_down(chunk_bytes / row_bytes, block_rows));
}

}  // namespace

IndexBox ArraySpec::box() const {
  IndexBox all{{}, padded(shape, 1)};
  all.extents.back() /= type_info_of(type).values_per_element();
  return all;
}

unsigned ArraySpec::outer_axis() const {
  const Index whole = box().extents;
  unsigned axis = 0;
  while (axis + 1 < max_rank && whole[axis] == 1) ++axis;
  return axis;
}

StoredBox ArraySpec::stored_box(const IndexBox& some, std::uint64_t offset) const {
  StoredBox stored{some, offset, some.count() * element_bytes()};
  // HDF5 has no chunks for a scalar.
  if (is_compressed && !shape.empty() && some.count() > 0) choose_chunks(stored, *this);
  return stored;
}

bool StoredBox::has_whole_blocks(std::size_t element_bytes, std::size_t block_bytes) const {
  const Index block = Blocks(box.extents, element_bytes, block_bytes).extents;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    const std::uint64_t extent = (*chunk_extents)[axis];
    if (extent % block[axis] != 0 && extent < box.extents[axis]) return false;
  }
  return true;
}

ArrayDescription::ArrayDescription(std::shared_ptr<const OpenFile> file, std::string name)
    : ArraySpec{std::move(name)}, file(std::move(file)) {}

std::uint64_t ArrayDescription::set_values(ValueType stored_type,
                                           std::vector<std::uint64_t> stored_shape) {
  const TypeInfo& facts = type_info_of(stored_type);
  type = stored_type;
  type_name = facts.name;
  shape = std::move(stored_shape);
  // Extents of 0 are skipped, so that no partial product of the extents can overflow either.
  auto bytes = static_cast<std::int64_t>(facts.element_bytes);
  for (const std::uint64_t extent : shape) {
    if (extent > 0 && __builtin_mul_overflow(bytes, extent, &bytes))
      file->fail_damaged("{} has the impossible shape {}", in_quotes(name), shape_text(shape));
  }
  if (shape.size() > max_rank)
    refuse(fmt::format("has {} axes, above the limit of {}", shape.size(), max_rank));
  if ((shape.empty() ? 1 : shape.back()) % facts.values_per_element() != 0)
    refuse("has rows of 4-bit values that are no whole bytes");
  const bool is_empty = std::ranges::count(shape, 0) > 0;
  return is_empty ? 0 : divide_up(static_cast<std::uint64_t>(bytes), facts.values_per_element());
}

void ArrayDescription::refuse(const std::string& why, ErrorKind kind) {
  refusal.emplace(kind, fmt::format("{} {}", title(), why));
}

void ArrayDescription::leave_out(const std::string& why) {
  refuse(why);
  is_left_out = true;
}

void ArrayDescription::require_readable(bool converts) const {
  if (refusal) throw deep_copy_of(*refusal);
  if (!packing || converts) return;
  const auto text_of = [this](double number) {
    return in_quotes(packing->is_single ? fmt::format("{}", static_cast<float>(number))
                                        : fmt::format("{}", number));
  };
  fail(ErrorKind::invalid_argument,
       "{} is a packed netCDF variable, scale_factor {}, add_offset {}; read it converted(). "
       "The option raw gives the numbers as they are stored",
       title(), text_of(packing->scale), text_of(packing->offset));
}

bool ArrayDescription::has_checksums() const {
  // A box list has checksums for all of its boxes.
  return !sources.empty() || complete ||
         (!boxes.empty() &&
          std::ranges::all_of(boxes, [](const auto& one) { return one.checksums.has_value(); }));
}

void ArrayDescription::index_boxes() {
  if (boxes.size() < 2) return;
  std::vector<IndexBox> all;
  all.reserve(boxes.size());
  for (const StoredBox& stored : boxes) all.push_back(stored.box);
  tree = std::make_shared<const BoxTree>(std::move(all));
}

std::vector<std::size_t> ArrayDescription::boxes_intersecting(const IndexBox& wanted) const {
  if (boxes.size() > 1) return tree->intersecting(wanted);
  return std::vector<std::size_t>(!boxes.empty() && boxes.front().box.intersects(wanted));
}

std::string ArrayDescription::title() const {
  return fmt::format("{} in {}", in_quotes(name), file->name());
}

Contents contents_with(ArrayMap arrays, Attributes attributes) {
  return std::make_shared<const HeaderContents>(std::move(arrays), std::move(attributes));
}

std::shared_ptr<const ArrayDescription> ArrayMap::named(std::string_view name) const {
  const auto found = find(name);
  return found != end() ? found->second : nullptr;
}

void ArrayMap::add(std::shared_ptr<const ArrayDescription> array) {
  if (size() == max_arrays) {
    fail(ErrorKind::invalid_argument, "{} has more arrays than the limit of {}",
         array->file->name(), max_arrays);
  }
  // Insert with a hint, since most files list their arrays in name order.
  auto& place = try_emplace(end(), array->name)->second;
  if (place) array->file->fail_damaged("it has two arrays called {}", in_quotes(array->name));
  place = std::move(array);
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::string shown = "'";
  for (const char letter : text.substr(0, longest)) {
    const auto code = static_cast<unsigned char>(letter);
    code < ' ' || code == 0x7f ? shown += fmt::format("\\x{:02x}", code) : shown += letter;
  }
  return shown + (text.size() > longest ? "...'" : "'");
}

bool is_number(const Attributes::Value& value) {
  return std::visit([]<class Held>(const Held&) { return std::is_arithmetic_v<Held>; }, value);
}

std::string attribute_text(const Attributes::Value& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

std::string shape_text(std::span<const std::uint64_t> shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace sluice::detail
