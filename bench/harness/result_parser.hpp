#pragma once

#include <functional>
#include <istream>
#include <nlohmann/json.hpp>

namespace sluice::bench {

using TakeJson = std::function<void(const nlohmann::json&)>;

/// Parses a result file of any schema, and passes the context and each row to the callbacks in file
/// order. Memory and stack use are bounded. Throws `invalid_argument` as soon as the text cannot be
/// a result file, or if a callback throws a JSON error. The message is a clause that says why.
void parse_result(std::istream& text, const TakeJson& take_context, const TakeJson& take_row);

}  // namespace sluice::bench
