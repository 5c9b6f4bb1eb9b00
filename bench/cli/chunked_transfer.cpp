#include "cli/chunked_transfer.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "harness/interrupt.hpp"

namespace sluice::bench {
namespace {

constexpr std::uint64_t chunk_size = 64 * detail::mib;

}  // namespace

ChunkedTransfer::ChunkedTransfer(Space space, detail::Extent range)
    : range_(range), buffer_(space, std::min(chunk_size, range.size + buffer_alignment)) {}

void ChunkedTransfer::for_each_chunk(const std::function<void(Span, std::uint64_t)>& step) const {
  throw_if_interrupted();
  for (std::uint64_t at = range_.offset; at < range_.end();) {
    const std::size_t lead = at % buffer_alignment;
    const std::size_t size = std::min(buffer_.size() - lead, range_.end() - at);
    step(buffer_.span(lead, size), at);
    throw_if_interrupted();
    at += size;
  }
}

void require_available(const Storage& target, const MoveArguments& arguments, Direction direction) {
  if (const auto reason = target.why_unavailable(arguments.path, arguments.space, direction)) {
    throw Error(ErrorKind::unavailable, *reason);
  }
}

void print_receipt(const Receipt& receipt, const char* verb, const MoveArguments& arguments) {
  using Json = nlohmann::ordered_json;
  Json routes = Json::object();
  std::string sentence = fmt::format("{} {} bytes", verb, receipt.bytes());
  for (const Route route : all_routes) {
    if (receipt.bytes(route) == 0) continue;
    sentence +=
        fmt::format("{} {} {}", routes.empty() ? ":" : ",", receipt.bytes(route), to_string(route));
    routes[std::string(to_string(route))] = receipt.bytes(route);
  }
  if (receipt.bounced_bytes() > 0)
    sentence += fmt::format(" ({} bounced)", receipt.bounced_bytes());
  if (arguments.verify) sentence += "; verified";

  const auto route = receipt.route();
  Json object{{"bytes", receipt.bytes()},
              {"bounced_bytes", receipt.bounced_bytes()},
              {"uncached_bytes", receipt.uncached_bytes()},
              {"routes", routes},
              {"route", route ? Json(to_string(*route)) : Json()}};
  if (arguments.verify) object["verified"] = true;
  fmt::print("{}\n", arguments.json ? object.dump() : sentence);
}

}  // namespace sluice::bench
