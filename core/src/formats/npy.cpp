// NumPy's format: a header that is a Python dictionary, followed by the values. The dictionary is
// only parsed, never evaluated.

#include <charconv>
#include <cstring>
#include <filesystem>

#include "formats/formats.hpp"

namespace sluice::detail {
namespace {

/// Parses the few kinds of Python literal that occur in a header.
class LiteralReader {
 public:
  LiteralReader(const OpenFile& file, std::string_view text) : file_(file), rest_(text) {}

  bool take(std::string_view word) {
    skip_spaces();
    const bool is_next = rest_.starts_with(word);
    if (is_next) rest_.remove_prefix(word.size());
    return is_next;
  }

  void expect(std::string_view word) {
    if (!take(word)) fail_for(in_quotes(word));
  }

  /// Discards the rest of the header, except for its closing brace.
  void skip_to_end() { rest_ = "}"; }

  void expect_end() {
    skip_spaces();
    if (!rest_.empty()) fail_for("nothing");
  }

  /// Calls `item` for each comma-separated item up to `closing`.
  template <class Item>
  void list(std::string_view closing, const Item& item) {
    while (!take(closing)) {
      item();
      if (!take(",")) return expect(closing);
    }
  }

  std::string_view text() {
    // Python 2 prefixes Unicode strings with "u".
    take("u");
    const std::size_t end = rest_.starts_with('\'') || rest_.starts_with('"')
                                ? rest_.find(rest_.front(), 1)
                                : std::string_view::npos;
    if (end == std::string_view::npos) fail_for("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  std::uint64_t count() {
    skip_spaces();
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{}) fail_for("an extent");
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    take("L");
    return value;
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void fail_for(std::string_view wanted) const {
    file_.fail_damaged("its header has {} where it should have {}", in_quotes(rest_.substr(0, 20)),
                       wanted);
  }

  const OpenFile& file_;
  std::string_view rest_;
};

/// The value type for NumPy's `descr`, or a short description of the values if they are not
/// numbers.
std::variant<ValueType, std::string> type_of_descr(std::string_view descr) {
  std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (code == "?") code = "b1";
  if (const auto type = type_named(code, &TypeInfo::in_npy)) return *type;
  const char kind = code.empty() ? ' ' : code.front();
  return fmt::format("{} ({})",
                     kind == 'O'                  ? "Python objects"
                     : kind == 'S' || kind == 'U' ? "strings"
                     : kind == 'M' || kind == 'm' ? "dates or durations"
                     : kind == 'V'                ? "records of raw bytes"
                                                  : "values of an unknown type",
                     in_quotes(descr));
}

Extent header_range(const OpenFile& file, const std::function<std::string(Extent)>& read) {
  const auto major = static_cast<unsigned char>(read({npy_magic.size(), 2})[0]);
  if (major < 1 || major > 3) {
    fail(ErrorKind::invalid_argument, "{} has version {} of the .npy format; 1 to 3 are known",
         file.name(), major);
  }
  const Extent length_field{npy_magic.size() + 2, major == 1 ? 2U : 4U};
  std::uint32_t length = 0;
  std::memcpy(&length, read(length_field).data(), length_field.size);
  require_at_most(fmt::format("the header of {}, in bytes,", file.name()).c_str(), length,
                  max_header_bytes);
  return {length_field.end(), length};
}

/// Throws unless the array ends where the file or the next array begins. The size is the only check
/// that a .npy header has. NumPy can append several arrays to one file, and reads the first.
void require_end_at(const OpenFile& file, std::uint64_t end) {
  const Extent next{end, npy_magic.size()};
  if (end == file.size() || (file.holds(next) && file.read(next, "its end") == npy_magic)) return;
  file.fail_damaged("it has {} bytes, but its header describes {}", file.size(), end);
}

}  // namespace

Extent describe_npy_values(ArrayDescription& array, const std::function<std::string(Extent)>& read,
                           const std::string& subject) {
  constexpr std::size_t max_axes_in_numpy = 64;
  const OpenFile* file = array.file.get();
  const Extent range = header_range(*file, read);
  const std::string header = read(range);
  const auto leave_out = [&](std::string_view what) {
    array.refusal.emplace(
        ErrorKind::invalid_argument,
        fmt::format("{} holds {}, and Sluice reads only arrays of numbers", subject, what));
    array.is_left_out = true;
    return Extent{};
  };
  LiteralReader reader(*file, header);
  std::optional<std::string_view> descr;
  std::optional<bool> is_column_major;
  std::optional<std::vector<std::uint64_t>> shape;
  reader.expect("{");
  bool has_fields = false;
  reader.list("}", [&] {
    const std::string_view key = reader.text();
    reader.expect(":");
    if (key == "descr") {
      has_fields = reader.take("[") || reader.take("(");
      has_fields ? reader.skip_to_end() : (void)(descr = reader.text());
    } else if (key == "fortran_order") {
      is_column_major = reader.boolean();
    } else if (key == "shape") {
      reader.expect("(");
      shape.emplace();
      reader.list(")", [&] {
        if (shape->size() == max_axes_in_numpy) file->fail_damaged("its shape has too many axes");
        shape->push_back(reader.count());
      });
    } else {
      file->fail_damaged("its header has the unknown key {}", in_quotes(key));
    }
  });
  if (has_fields) return leave_out("records with fields");
  reader.expect_end();
  if (!descr || !is_column_major || !shape)
    file->fail_damaged("its header lacks 'descr', 'fortran_order' or 'shape'");

  const auto type = type_of_descr(*descr);
  if (const auto* other = std::get_if<std::string>(&type)) return leave_out(*other);
  const std::uint64_t bytes = array.set_values(std::get<ValueType>(type), std::move(*shape));
  array.is_column_major = *is_column_major;
  array.is_big_endian = descr->starts_with('>') && array.element_bytes() > 1;
  return {range.end(), bytes};
}

Contents describe_npy(const std::shared_ptr<const OpenFile>& file) {
  ArrayDescription array(file, std::filesystem::path(file->name()).stem());
  const Extent values = describe_npy_values(
      array, [&](Extent range) { return file->read(range, "its header"); }, file->name());
  if (array.is_left_out) array.require_readable();
  file->require_inside(values, "its array");
  if (file->options().check) require_end_at(*file, values.end());
  if (!array.refusal) array.boxes.push_back(array.stored_box(array.box(), values.offset));
  ArrayMap arrays;
  arrays.add(std::make_shared<const ArrayDescription>(std::move(array)));
  return contents_with(std::move(arrays));
}

FileFrame lay_out_npy(PlannedArray& array) {
  constexpr std::size_t lead = npy_magic.size() + 4;
  const std::uint64_t bytes = array.box().count() * array.element_bytes();
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': {}, 'shape': {}, }}",
                  array.element_bytes() == 1 ? '|' : '<', type_info_of(array.type).in_npy,
                  array.is_column_major ? "True" : "False", shape_text(array.shape));
  // A large array starts on a page boundary, so that `O_DIRECT` can transfer it.
  const std::size_t start = round_up(lead + header.size() + 1, bytes >= mib ? 4 * kib : 64);
  header.resize(start - lead, ' ');
  header.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size()),
                                       static_cast<char>(header.size() >> 8)};
  array.boxes.front().offset = start;
  return {start + bytes, {{0, std::string(npy_magic) + version_and_length + header}}};
}

}  // namespace sluice::detail
