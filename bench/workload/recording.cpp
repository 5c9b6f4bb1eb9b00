#include "workload/recording.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "base/fail.hpp"
#include "formats/description.hpp"

namespace sluice::bench {

using detail::Extent;

std::vector<Extent> merged(std::vector<Extent> ranges) {
  std::ranges::sort(ranges, {}, &Extent::offset);
  std::vector<Extent> joined;
  for (const Extent range : ranges) {
    if (joined.empty() || range.offset > joined.back().end()) {
      joined.push_back(range);
    } else {
      joined.back().size = std::max(joined.back().end(), range.end()) - joined.back().offset;
    }
  }
  return joined;
}

std::uint64_t recorded_number(std::string_view text) {
  // With this bound, neither a sum of a few numbers nor a conversion from microseconds to
  // nanoseconds can overflow.
  constexpr std::uint64_t largest = std::uint64_t{1} << 52;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end() && number <= largest) return number;
  detail::fail(ErrorKind::invalid_argument, "{} is no whole number up to {}",
               detail::in_quotes(text.substr(0, 40)), largest);
}

void Recording::add(Call call, std::int64_t thread, const std::string& file,
                    std::span<const Extent> ranges) {
  const std::uint32_t file_number = files_.try_emplace(file, files_.size()).first->second;
  call.thread = threads_.try_emplace(thread, threads_.size() % most_threads).first->second;
  call.ranges.offset = workload_.ranges.size();
  for (const Extent range : ranges) {
    if (range.size == 0) continue;
    workload_.ranges.push_back(range);
    file_numbers_.push_back(file_number);
    ++call.ranges.size;
  }
  if (!call.moves_bytes() || call.ranges.size > 0) workload_.calls.push_back(call);
}

Recording::Placement Recording::place_files(std::uint64_t unit) const {
  Placement placement;
  placement.parts.resize(files_.size());
  for (std::size_t index = 0; index < workload_.ranges.size(); ++index) {
    const Extent range = workload_.ranges[index];
    const std::uint64_t first = detail::round_down(range.offset, unit);
    placement.parts[file_numbers_[index]].push_back(
        {first, detail::round_up(range.end(), unit) - first});
  }
  for (std::vector<Extent>& parts : placement.parts) {
    std::vector<std::uint64_t>& places = placement.places.emplace_back();
    for (const Extent part : parts = merged(std::move(parts))) {
      places.push_back(placement.extent);
      detail::require_at_most("what it touches, in bytes,", placement.extent += part.size,
                              std::uint64_t{1} << 52);
    }
  }
  return placement;
}

Workload Recording::finish() && {
  if (workload_.ranges.empty())
    detail::fail(ErrorKind::invalid_argument, "it has no reads and no writes");
  std::ranges::stable_sort(workload_.calls, {}, &Call::time);
  const auto start = workload_.calls.front().time;
  for (Call& call : workload_.calls) call.time -= start;

  // Rounding ranges to large units preserves alignments and short gaps, but would make a sparse
  // trace fill the disk. So use the largest unit that fits.
  const std::uint64_t most = std::max(detail::gib, 2 * place_files(4 * detail::kib).extent);
  Placement placement = place_files(detail::mib);
  for (std::uint64_t unit = detail::mib; placement.extent > most;)
    placement = place_files(unit /= 16);
  workload_.extent = placement.extent;
  for (std::size_t index = 0; index < workload_.ranges.size(); ++index) {
    const std::vector<Extent>& parts = placement.parts[file_numbers_[index]];
    std::uint64_t& offset = workload_.ranges[index].offset;
    const auto part = std::ranges::upper_bound(parts, offset, {}, &Extent::offset) - 1;
    offset = placement.places[file_numbers_[index]][part - parts.begin()] + (offset - part->offset);
  }
  return std::move(workload_);
}

Workload read_workload(const std::string& file) {
  std::ifstream text(file, std::ios::binary);
  if (!text) detail::fail_system(ErrorKind::invalid_argument, errno, "cannot open {}", file);
  try {
    for (const unsigned char mark : {0xef, 0xbb, 0xbf}) {
      if (text.peek() == mark) text.get();
    }
    const int first = (text >> std::ws).peek();
    if (text.bad()) detail::fail_system(ErrorKind::invalid_argument, errno, "it cannot be read");
    if (text.eof()) detail::fail(ErrorKind::invalid_argument, "it is empty");
    Recording recording;
    first == '[' || first == '{' ? read_trace(text, recording) : read_iolog(text, recording);
    return std::move(recording).finish();
  } catch (const Error& error) {
    detail::fail(ErrorKind::invalid_argument, "cannot replay {}: {}", file, error.what());
  }
}

}  // namespace sluice::bench
