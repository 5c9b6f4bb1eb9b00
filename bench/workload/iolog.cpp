// fio's iolog. In version 2 a line is FILE ACTION [OFFSET LENGTH], and the action `wait` lets
// OFFSET microseconds pass. In version 3 each line starts with its time in microseconds.

#include <fmt/format.h>

#include <array>
#include <iterator>
#include <optional>
#include <sstream>

#include "base/fail.hpp"
#include "formats/description.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "workload/recording.hpp"

namespace sluice::bench {
namespace {

using LogLine = std::vector<std::string>;

/// The words of the next line; empty at the end of the text.
std::optional<LogLine> next_words(std::istream& text) {
  std::array<char, 8192> line;
  if (!text.getline(line.data(), line.size())) {
    if (text.eof()) return std::nullopt;
    detail::fail(ErrorKind::invalid_argument, "it is longer than {} bytes", line.size() - 1);
  }
  std::istringstream words(line.data());
  return LogLine(std::istream_iterator<std::string>(words), {});
}

class IologReader {
 public:
  IologReader(Recording& recording, bool has_times)
      : recording_(recording), has_times_(has_times) {}

  void take(std::span<const std::string> words) {
    if (words.size() == 4 && words.front() == "fio" && words.back() == "iolog")
      detail::fail(ErrorKind::invalid_argument,
                   "a second log starts, since fio adds to a file that exists; keep one of them");
    if (has_times_) {
      time_ = std::chrono::microseconds(recorded_number(words.front()));
      words = words.subspan(1);
    }
    if (words.size() < 2) detail::fail(ErrorKind::invalid_argument, "it has no action");
    if (words.back() == "add" || words.back() == "open" || words.back() == "close") return;
    // A file's name may have spaces.
    const std::size_t name_words = std::max<std::size_t>(words.size(), 4) - 3;
    const std::string file = fmt::format("{}", fmt::join(words.first(name_words), " "));
    words = words.subspan(name_words);
    const std::string& action = words.front();
    if (action == "sync" || action == "datasync")
      return recording_.add({.kind = Call::Kind::sync, .time = time_}, 0, file, {});
    if (action != "read" && action != "write" && action != "wait" && action != "trim")
      detail::fail(ErrorKind::invalid_argument, "{} is no action",
                   detail::in_quotes(action.substr(0, 40)));
    if (words.size() != 3)
      detail::fail(ErrorKind::invalid_argument, "{} needs an offset and a length", action);
    const detail::Extent range{recorded_number(words[1]), recorded_number(words[2])};
    if (action == "wait") {
      time_ = std::min<std::chrono::nanoseconds>(time_ + std::chrono::microseconds(range.offset),
                                                 std::chrono::years(100));
    } else if (action == "trim") {
      ++trims;
    } else {
      const Call::Kind kind = action == "read" ? Call::Kind::read : Call::Kind::write;
      recording_.add({.kind = kind, .time = time_}, 0, file, {&range, 1});
    }
  }

  std::uint64_t trims = 0;

 private:
  Recording& recording_;
  bool has_times_;
  std::chrono::nanoseconds time_{};
};

}  // namespace

void read_iolog(std::istream& text, Recording& recording) {
  const auto heading = [](const char* version) {
    return LogLine{"fio", "version", version, "iolog"};
  };
  std::string first(32, '\0');
  text.get(first.data(), static_cast<std::streamsize>(first.size()));
  std::istringstream first_line(
      first.c_str());  // NOLINT(readability-redundant-string-cstr): up to its NUL
  const LogLine found = next_words(first_line).value_or(LogLine{});
  if (found != heading("2") && found != heading("3")) {
    detail::fail(
        ErrorKind::invalid_argument,
        "it is neither a trace of Sluice's nor an iolog of fio's version 2 or 3, in UTF-8");
  }
  IologReader reader(recording, found == heading("3"));
  // The first iteration reads the rest of the header line.
  for (std::uint64_t line = 1;; ++line) {
    throw_if_interrupted();
    try {
      const std::optional<LogLine> words = next_words(text);
      if (!words) break;
      if (!words->empty()) reader.take(*words);
    } catch (const Error& error) {
      if (!text.eof())
        detail::fail(ErrorKind::invalid_argument, "in line {}, {}", line, error.what());
      say("sluice: the iolog is cut off in line {}, and is replayed up to there", line);
    }
  }
  if (reader.trims > 0) say("sluice: {} trims are left out, since Sluice makes none", reader.trims);
}

}  // namespace sluice::bench
