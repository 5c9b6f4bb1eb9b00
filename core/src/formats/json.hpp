#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "formats/open_file.hpp"

namespace sluice::detail {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

enum class JsonMark { object, list, null, other };
/// A string, a non-negative integer, or a mark for any other kind of value.
using JsonValue = std::variant<JsonMark, std::uint64_t, std::string_view>;

/// The keys that lead to a value, with an empty key for each list on the way.
using JsonPath = std::span<const std::string_view>;
using JsonVisitor = std::function<void(JsonPath path, const JsonValue& value)>;

/// The Python dialect also allows `NaN` and `Infinity`.
enum class JsonDialect { strict, python };

/// Visits every value, and each object or list before its contents. No tree is built, since a tree
/// would be many times as large as the text.
void visit_json(const OpenFile& file, std::string_view text, const JsonVisitor& visit,
                JsonDialect dialect = JsonDialect::strict);

/// Quotes `text` as a JSON string. Throws unless it is valid UTF-8.
[[nodiscard]] std::string json_string(const std::string& text);

}  // namespace sluice::detail
