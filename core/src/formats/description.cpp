#include "formats/description.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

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

  // Of tied tensors, safetensors stores one, and notes its name under each of the others.
  [[nodiscard]] std::optional<std::string> tied_to(const std::string& name) const override {
    if (!attributes_.contains(name)) return std::nullopt;
    auto stored = attributes_.get<std::string>(name);
    return arrays_.contains(stored) ? std::optional(std::move(stored)) : std::nullopt;
  }

 private:
  ArrayMap arrays_;
  Attributes attributes_;
};

}  // namespace

IndexBox ArrayHeading::box() const {
  IndexBox all{{}, padded(shape, 1)};
  all.extents.back() /= facts_of(type).values_per_element();
  return all;
}

StoredBox ArrayHeading::stored_box(const IndexBox& some, std::uint64_t offset) const {
  // Other readers keep 1 MiB of chunks by default.
  constexpr std::size_t chunk_bytes = 1 * mib;
  constexpr std::size_t block_bytes = 64 * kib;
  StoredBox stored{some, offset, some.count() * element_bytes()};
  // HDF5 has no chunks for a scalar.
  if (!is_compressed || shape.empty() || some.count() == 0) return stored;
  stored.checksums = {0, block_bytes};
  // A chunk lies together in a row-major array, and is made of whole blocks. Those along the one
  // axis that is cut are of about equal size, since the last is padded.
  const Index block = stored.blocks(element_bytes()).extents;
  Index& chunk =
      stored.chunk_extents.emplace(Blocks(some.extents, element_bytes(), chunk_bytes).extents);
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    if (chunk[axis] == some.extents[axis]) continue;
    const std::uint64_t count = divide_up(some.extents[axis], round_down(chunk[axis], block[axis]));
    chunk[axis] = round_up(divide_up(some.extents[axis], count), block[axis]);
  }
  return stored;
}

ArrayDescription::ArrayDescription(std::shared_ptr<const OpenFile> file, std::string name)
    : ArrayHeading{std::move(name)}, file(std::move(file)) {}

std::uint64_t ArrayDescription::set_values(ValueType stored_type,
                                           std::vector<std::uint64_t> stored_shape) {
  const TypeFacts& facts = facts_of(stored_type);
  type = stored_type;
  type_name = facts.name;
  shape = std::move(stored_shape);
  // Of the extents that are not 0, so that no product of some of them overflows either.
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
  if (refusal) throw own_copy_of(*refusal);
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
  // Most files have them in the order of their names.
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
