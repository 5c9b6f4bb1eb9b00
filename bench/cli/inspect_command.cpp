#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/array_relay.hpp"
#include "cli/commands.hpp"
#include "formats/description.hpp"
#include "harness/progress.hpp"

namespace sluice::bench {
namespace {

using Json = nlohmann::ordered_json;

/// What is wrong with its values, if anything.
std::optional<std::string> damage_in(const StoredArray& array) {
  // One of a type that Sluice does not read is not thereby damaged.
  const auto& refusal = array.description()->refusal;
  if (refusal && refusal->kind() != ErrorKind::wrong_bytes) return std::nullopt;
  try {
    relay_array(array, Space::host, Path::automatic, [](ConstSpan, std::uint64_t) {});
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::wrong_bytes) throw;
    return error.what();
  }
}

std::string remark_on(const Json& entry) {
  if (entry.contains("damage")) return "DAMAGED";
  if (entry.contains("unreadable")) return entry["unreadable"];
  if (!entry["checksummed"]) return "no checksums";
  return entry.contains("verified") ? "verified" : "checksummed";
}

}  // namespace

ExitCode run_inspect(const std::string& name, bool verify, bool json) {
  const ArrayFile file(name);
  Json arrays = Json::array();
  bool is_damaged = false;
  for (const StoredArray& array : file.arrays()) {
    Json entry{{"name", array.name()},
               {"dtype", array.type_name()},
               {"shape", array.shape()},
               {"checksummed", array.is_checksummed()}};
    if (const auto reason = array.why_unreadable()) entry["unreadable"] = *reason;
    const auto damage = verify ? damage_in(array) : std::nullopt;
    if (verify) entry["verified"] = array.is_checksummed() && !damage;
    if (damage) {
      is_damaged = true;
      entry["damage"] = *damage;
      say("sluice: {}", *damage);
    }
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
