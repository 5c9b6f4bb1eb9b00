#include "formats/json.hpp"

#include <nlohmann/json.hpp>
#include <vector>

#include "formats/description.hpp"

namespace sluice::detail {
namespace {

class PathKeeper final : public nlohmann::json::json_sax_t {
 public:
  PathKeeper(const OpenFile& file, const JsonVisitor& visit) : file_(file), visit_(visit) {}

  bool null() override { return pass(JsonMark::null); }
  bool boolean(bool /*value*/) override { return pass(JsonMark::other); }
  bool number_integer(number_integer_t /*value*/) override { return pass(JsonMark::other); }
  bool number_unsigned(number_unsigned_t value) override { return pass(value); }
  bool number_float(double /*value*/, const string_t& /*text*/) override {
    return pass(JsonMark::other);
  }
  bool string(string_t& value) override { return pass(std::string_view(value)); }
  bool binary(binary_t& /*value*/) override { return pass(JsonMark::other); }
  bool start_object(std::size_t /*count*/) override { return enter(JsonMark::object); }
  bool start_array(std::size_t /*count*/) override { return enter(JsonMark::list); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    path_.back() = name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    file_.fail_damaged("its JSON is wrong or ends early, at byte {} of it", position);
  }

 private:
  bool pass(const JsonValue& value) {
    visit_(path_, value);
    return true;
  }

  bool enter(JsonMark mark) {
    constexpr std::size_t deepest = 16;
    if (path_.size() == deepest) file_.fail_damaged("its JSON is more than {} deep", deepest);
    pass(mark);
    path_.emplace_back();
    return true;
  }

  bool leave() {
    path_.pop_back();
    return true;
  }

  const OpenFile& file_;
  const JsonVisitor& visit_;
  std::vector<std::string> path_;
};

}  // namespace

void visit_json(const OpenFile& file, std::string_view text, const JsonVisitor& visit) {
  PathKeeper keeper(file, visit);
  nlohmann::json::sax_parse(text, &keeper);
}

std::string json_string(const std::string& text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::exception&) {
    fail(ErrorKind::invalid_argument, "{} is not UTF-8, as safetensors needs it", in_quotes(text));
  }
}

std::string mended_json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace sluice::detail
