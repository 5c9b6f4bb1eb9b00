#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "arrays/read_in_parts.hpp"
#include "cli/commands.hpp"
#include "formats/description.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"

namespace sluice::bench {
namespace {

using Json = nlohmann::ordered_json;

/// Reads the whole array, and records the outcome in `entry`.
void verify_into(const StoredArray& array, Json& entry) {
  entry["verified"] = false;
  try {
    detail::verify_array(array, throw_if_interrupted);
    entry["verified"] = array.is_checksummed();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::wrong_bytes) {
      entry["damage"] = error.what();
      return say("sluice: {}", error.what());
    }
    if (error.kind() != ErrorKind::unavailable && !array.why_unreadable()) throw;
    entry["unreadable"] = error.what();
  }
}

std::string remark_on(const Json& entry) {
  if (entry.contains("damage")) return "DAMAGED";
  if (entry.contains("unreadable")) return entry["unreadable"];
  if (!entry["checksummed"]) return "no checksums";
  return entry.contains("verified") ? "verified" : "checksummed";
}

}  // namespace

ExitCode run_inspect(const MoveArguments& arguments) {
  const bool json = arguments.json;
  const ArrayFile file(arguments.target, arguments.opening);
  Json arrays = Json::array();
  bool is_damaged = false;
  for (const StoredArray& array : file.arrays()) {
    Json entry{{"name", array.name()},
               {"dtype", array.type_name()},
               {"shape", array.shape()},
               {"checksummed", array.is_checksummed()}};
    if (const auto reason = array.why_unreadable()) entry["unreadable"] = *reason;
    if (arguments.verify) verify_into(array, entry);
    is_damaged |= entry.contains("damage");
    if (!json) {
      fmt::print("{:<32} {:<10} {:<20} {}\n", detail::in_quotes(array.name()), array.type_name(),
                 detail::shape_text(array.shape()), remark_on(entry));
    }
    arrays.push_back(std::move(entry));
  }
  nlohmann::json attributes = nlohmann::json::object();
  for (const auto& entry : file.attributes().all()) {
    const auto& [key, value] = entry;
    std::visit([&](const auto& held) { attributes[entry.first] = held; }, value);
    const std::string text = detail::attribute_text(value);
    if (!json) {
      fmt::print("{} = {}\n", detail::in_quotes(key),
                 std::holds_alternative<std::string>(value) ? detail::in_quotes(text) : text);
    }
  }
  if (json) {
    fmt::print("{{\"arrays\":{},\"attributes\":{}}}\n",
               arrays.dump(-1, ' ', false, Json::error_handler_t::replace),
               attributes.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return is_damaged ? failed : done;
}

}  // namespace sluice::bench
