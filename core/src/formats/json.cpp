#include "formats/json.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "formats/description.hpp"

namespace sluice::detail {
namespace {

constexpr std::size_t deepest = 16;

/// The characters that need no decoding inside a string.
constexpr auto plain_letters = [] {
  std::array<bool, 256> all{};
  for (std::size_t code = ' '; code < 0x80; ++code) all.at(code) = code != '"' && code != '\\';
  return all;
}();

/// Parses the structure, integers and ASCII strings, which make up nearly all of a header, and
/// leaves other values to nlohmann::json. That library's own parser would take a tenth of the time
/// of loading a model of small tensors to a GPU.
class JsonWalk {
 public:
  JsonWalk(const OpenFile& file, std::string_view text, const JsonVisitor& visit,
           JsonDialect dialect)
      : file_(file), text_(text), visit_(visit), dialect_(dialect) {}

  void run() {
    if (text_.starts_with(byte_order_mark)) at_ = byte_order_mark.size();
    walk_value(0);
    // Some writers pad with zeros.
    require(next_letter() == '\0');
  }

 private:
  void require(bool holds) const {
    if (!holds) file_.fail_damaged("its JSON is wrong or ends early, at byte {} of it", at_ + 1);
  }

  /// Skips whitespace and returns the next character, or zero at the end.
  char next_letter() {
    for (; at_ < text_.size(); ++at_) {
      const char letter = text_[at_];
      if (letter != ' ' && letter != '\n' && letter != '\r' && letter != '\t') return letter;
    }
    return '\0';
  }

  bool takes(char letter) {
    if (next_letter() != letter) return false;
    ++at_;
    return true;
  }

  // NOLINTNEXTLINE(misc-no-recursion): no deeper than `deepest`
  void walk_value(std::size_t depth) {
    const std::span path(path_.data(), depth);
    const bool is_object = takes('{');
    if (!is_object && !takes('['))
      return visit_(path, next_letter() == '"' ? take_text(decoded_[depth]) : take_word());
    if (depth == deepest) file_.fail_damaged("its JSON is more than {} deep", deepest);
    visit_(path, is_object ? JsonMark::object : JsonMark::list);
    const char closing = is_object ? '}' : ']';
    if (takes(closing)) return;
    do {
      path_[depth] = is_object ? take_text(decoded_[depth]) : "";
      require(!is_object || takes(':'));
      walk_value(depth + 1);
    } while (takes(','));
    require(takes(closing));
  }

  /// Parses a string. The result points into the input if it needs no decoding, and otherwise into
  /// `decoded`.
  std::string_view take_text(std::string& decoded) {
    require(takes('"'));
    std::size_t end = at_;
    while (end < text_.size() && plain_letters[static_cast<unsigned char>(text_[end])]) ++end;
    const bool is_plain = end < text_.size() && text_[end] == '"';
    while (end < text_.size() && text_[end] != '"') end += text_[end] == '\\' ? 2 : 1;
    require(end < text_.size());
    std::string_view found = text_.substr(at_, end - at_);
    if (!is_plain) found = parse(text_.substr(at_ - 1, found.size() + 2)).get_to(decoded);
    at_ = end + 1;
    return found;
  }

  /// Parses a number, `true`, `false` or `null`.
  JsonValue take_word() {
    const std::string_view rest = text_.substr(at_);
    for (const std::string_view special : {"NaN", "Infinity", "-Infinity"}) {
      if (dialect_ != JsonDialect::python || !rest.starts_with(special)) continue;
      at_ += special.size();
      return JsonMark::other;
    }
    const auto is_in_word = [](char letter) {
      return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
             letter == 'E' || letter == '.' || letter == '+' || letter == '-';
    };
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_in_word));
    std::uint64_t count = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), count);
    const bool is_count =
        error == std::errc() && end == word.end() && (word[0] != '0' || word.size() == 1);
    const JsonValue value = is_count                ? JsonValue(count)
                            : parse(word).is_null() ? JsonMark::null
                                                    : JsonMark::other;
    at_ += word.size();
    return value;
  }

  [[nodiscard]] nlohmann::json parse(std::string_view scalar) const {
    auto value = nlohmann::json::parse(scalar, nullptr, false);
    require(!value.is_discarded());
    return value;
  }

  const OpenFile& file_;
  std::string_view text_;
  const JsonVisitor& visit_;
  JsonDialect dialect_;
  std::size_t at_ = 0;
  std::array<std::string_view, deepest> path_;
  std::array<std::string, deepest + 1> decoded_;
};

}  // namespace

void visit_json(const OpenFile& file, std::string_view text, const JsonVisitor& visit,
                JsonDialect dialect) {
  JsonWalk(file, text, visit, dialect).run();
}

std::string json_string(const std::string& text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::exception&) {
    fail(ErrorKind::invalid_argument, "{} is not UTF-8, as the format needs it", in_quotes(text));
  }
}

}  // namespace sluice::detail
