// Reads Sluice's own trace format, which docs/traces.md describes.

#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "workload/recording.hpp"

namespace sluice::bench {
namespace {

using TraceJson = nlohmann::json;

std::vector<detail::Extent> ranges_in(std::string_view text) {
  std::vector<detail::Extent> ranges;
  while (!text.empty()) {
    const std::string_view range = text.substr(0, text.find(' '));
    const std::size_t plus = std::min(range.find('+'), range.size());
    ranges.push_back({recorded_number(range.substr(0, plus)),
                      recorded_number(range.substr(std::min(plus + 1, range.size())))});
    text.remove_prefix(std::min(range.size() + 1, text.size()));
  }
  return ranges;
}

std::chrono::nanoseconds time_of(const TraceJson& microseconds) {
  const double value = microseconds.get<double>();
  if (!(value >= 0 && value < 1e15))
    detail::fail(ErrorKind::invalid_argument, "{} is no time", value);
  return std::chrono::nanoseconds(std::llround(value * 1e3));
}

class TraceReader {
 public:
  explicit TraceReader(Recording& recording) : recording_(recording) {}

  void take(const TraceJson& event) {
    ++events;
    const std::string kind = event.value("cat", "");
    if (event.value("ph", "") == "M") return take_version(event.at("args"));
    if (kind != "read" && kind != "write" && kind != "sync" && kind != "wait") return;
    const TraceJson& details = event.at("args");
    if (kind == "sync" || kind == "wait") {
      const Call pause{.kind = kind == "sync" ? Call::Kind::sync : Call::Kind::wait,
                       .number = details.value("id", std::uint64_t{0}),
                       .time = time_of(event.at("ts"))};
      return recording_.add(pause, event.at("tid"), "", {});
    }
    if (details.at("route") == "failed") return;
    const bool is_async = details.at("call") != "blocking";
    const std::string path = details.value("path", "");
    const bool is_uncached = kind == "write" && (path == "auto" || path == "staged") &&
                             details.value("uncached", 0.0) > details.value("bytes", 0.0) / 2;
    const Call call{.kind = kind == "read" ? Call::Kind::read : Call::Kind::write,
                    .is_async = is_async,
                    .is_uncached = is_uncached,
                    .number = details.at("id"),
                    .time = time_of(is_async ? details.at("submitted") : event.at("ts"))};
    recording_.add(call, details.at("thread"), details.at("target"),
                   ranges_in(details.at("ranges").get_ref<const std::string&>()));
  }

  std::uint64_t events = 0;
  bool has_version = false;

 private:
  void take_version(const TraceJson& details) {
    if (!details.contains("sluice_trace")) return;
    has_version = true;
    if (details["sluice_trace"] == 1) return;
    detail::fail(ErrorKind::invalid_argument, "its version is {:.40}, and this Sluice reads 1",
                 details["sluice_trace"].dump(-1, ' ', true));
  }

  Recording& recording_;
};

}  // namespace

void read_trace(std::istream& text, Recording& recording) {
  // A viewer saves the array as the member "traceEvents" of an object.
  const int event_depth = text.peek() == '[' ? 1 : 2;
  TraceReader reader(recording);
  const auto take_and_drop = [&](int depth, TraceJson::parse_event_t happening, TraceJson& parsed) {
    if (depth > 16) detail::fail(ErrorKind::invalid_argument, "it is nested too deeply");
    if (depth != event_depth || happening != TraceJson::parse_event_t::object_end) return true;
    throw_if_interrupted();
    reader.take(parsed);
    return false;
  };
  try {
    std::ignore = TraceJson::parse(text, take_and_drop);
  } catch (const TraceJson::parse_error& error) {
    if (text.peek() != std::istream::traits_type::eof())
      detail::fail(ErrorKind::invalid_argument, "it is not JSON, at byte {}", error.byte);
    if (reader.has_version) say("sluice: the trace is cut off, and is replayed as far as it goes");
  } catch (const TraceJson::exception&) {
    detail::fail(ErrorKind::invalid_argument, "its event number {} is none that Sluice writes",
                 reader.events);
  }
  if (!reader.has_version) detail::fail(ErrorKind::invalid_argument, "it is no trace of Sluice's");
}

}  // namespace sluice::bench
