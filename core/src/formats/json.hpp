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
/// A text, a whole number from 0 on, or the mark of anything else.
using JsonValue = std::variant<JsonMark, std::uint64_t, std::string_view>;

/// The keys that lead to a value, and an empty one for each list on the way.
using JsonPath = std::span<const std::string_view>;
using JsonVisitor = std::function<void(JsonPath path, const JsonValue& value)>;

/// Python also writes `NaN` and `Infinity`.
enum class JsonDialect { strict, python };

/// Visits every value, an object or a list before what it holds. It builds no tree, which would be
/// many times as large as the text.
void visit_json(const OpenFile& file, std::string_view text, const JsonVisitor& visit,
                JsonDialect dialect = JsonDialect::strict);

/// Throws unless it is UTF-8.
[[nodiscard]] std::string json_string(const std::string& text);

}  // namespace sluice::detail
