#include "harness/result_parser.hpp"

#include <array>
#include <streambuf>
#include <vector>

#include "base/fail.hpp"
#include "base/sizes.hpp"

namespace sluice::bench {
namespace {

// A result file nests five levels deep. The other two limits bound what is in memory at once, which
// is the context and one row.
constexpr std::size_t deepest_nesting = 16;
constexpr std::size_t most_held_values = 1'000'000;
constexpr std::size_t most_held_bytes = 32 * detail::mib;

template <class... Args>
[[noreturn]] void reject_text(fmt::format_string<Args...> why, Args&&... args) {
  detail::fail(ErrorKind::invalid_argument, why, std::forward<Args>(args)...);
}

/// An input buffer that limits the bytes that the parser holds. The parser keeps a whole token in
/// memory, so an endless token has to be stopped here.
class MeteredText : public std::streambuf {
 public:
  explicit MeteredText(std::istream& text) : text_(text) {}

  /// Grows by whole blocks. The owner subtracts the bytes of the rows that it has freed.
  std::size_t held_bytes = 0;

 protected:
  int_type underflow() override {
    if (held_bytes > most_held_bytes)
      reject_text("its context, or one row, has more than {} MiB", most_held_bytes / detail::mib);
    text_.read(block_.data(), static_cast<std::streamsize>(block_.size()));
    if (text_.bad()) reject_text("it cannot be read: {}", std::generic_category().message(errno));
    const std::string_view fresh(block_.data(), static_cast<std::size_t>(text_.gcount()));
    if (fresh.empty()) return traits_type::eof();
    // The parser would treat a NUL as the end of the input, and ignore the rest.
    if (fresh.find('\0') != std::string_view::npos) reject_text("it holds binary data");
    held_bytes += fresh.size();
    setg(block_.data(), block_.data(), block_.data() + fresh.size());
    return traits_type::to_int_type(block_.front());
  }

 private:
  std::istream& text_;
  std::array<char, 8192> block_{};
};

/// Builds the document, and frees each row once it has been handed over. The parser's own callbacks
/// could do that too, but take quadratic time on a long array of objects.
class ResultBuilder : public nlohmann::json::json_sax_t {
 public:
  using Node = nlohmann::json;

  ResultBuilder(Node& document, MeteredText& text, const TakeJson& take_context,
                const TakeJson& take_row)
      : document_(document), text_(text), take_context_(take_context), take_row_(take_row) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return add(Node::object()); }
  bool start_array(std::size_t /*size*/) override { return add(Node::array()); }
  bool end_object() override { return end_container(); }
  bool end_array() override { return end_container(); }

  bool key(string_t& name) override {
    if (open_.size() == 1) {
      if (document_.contains(name)) reject_text("it has one of its parts twice");
      section_ = name;
    }
    key_ = std::move(name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Node::exception& /*error*/) override {
    reject_text("it is cut off, or is not JSON, at byte {}", position);
  }

 private:
  [[nodiscard]] bool is_between_rows() const {
    return open_.size() == 2 && section_ == "benchmarks" && open_.back()->is_array();
  }

  bool add(Node value) {
    if (open_.empty() && !value.is_object()) reject_text("it is no JSON object");
    if (is_between_rows()) {
      if (!value.is_object()) reject_text("one of its rows is no object");
      values_before_row_ = held_values_;
      bytes_before_row_ = text_.held_bytes;
    }
    if (open_.size() > deepest_nesting) reject_text("it is nested too deeply");
    if (++held_values_ > most_held_values)
      reject_text("its context, or one row, has more than {} values", most_held_values);
    Node& place = open_.empty()              ? document_
                  : open_.back()->is_array() ? open_.back()->emplace_back()
                                             : (*open_.back())[key_];
    place = std::move(value);
    if (place.is_structured()) open_.push_back(&place);
    return true;
  }

  bool end_container() {
    const Node& ended = *open_.back();
    open_.pop_back();
    if (open_.size() == 1 && section_ == "context") {
      if (!ended.contains("sluice.schema")) reject_text("its context has no sluice.schema");
      take_context_(ended);
    } else if (is_between_rows()) {
      if (!ended.contains("name")) reject_text("one of its rows has no name");
      take_row_(ended);
      open_.back()->clear();
      held_values_ = values_before_row_;
      text_.held_bytes = bytes_before_row_;
    }
    return true;
  }

  Node& document_;
  MeteredText& text_;
  const TakeJson& take_context_;
  const TakeJson& take_row_;
  /// The open containers, outermost first.
  std::vector<Node*> open_;
  /// The latest key of the outermost object, and the latest key at any depth.
  std::string section_;
  std::string key_;
  std::size_t held_values_ = 0;
  std::size_t values_before_row_ = 0;
  std::size_t bytes_before_row_ = 0;
};

}  // namespace

void parse_result(std::istream& text, const TakeJson& take_context, const TakeJson& take_row) {
  MeteredText metered(text);
  std::istream input(&metered);
  nlohmann::json document;
  ResultBuilder builder(document, metered, take_context, take_row);
  try {
    nlohmann::json::sax_parse(input, &builder);
  } catch (const nlohmann::json::out_of_range& error) {
    // The missing key is available only in the exception's message.
    const std::string_view message = error.what();
    const std::size_t start = std::min(message.find('\''), message.size());
    reject_text("a row or its context lacks {:.200}",
                message.substr(start, message.rfind('\'') + 1 - start));
  } catch (const nlohmann::json::exception&) {
    reject_text("a row or its context has a value of the wrong type");
  }
  if (!document["context"].is_object()) reject_text("it has no context");
  if (!document["benchmarks"].is_array()) reject_text("it has no list of rows");
}

}  // namespace sluice::bench
