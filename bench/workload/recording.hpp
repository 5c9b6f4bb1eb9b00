#pragma once

#include <istream>
#include <map>

#include "workload/workload.hpp"

namespace sluice::bench {

/// Builds a `Workload` from the calls of a recorded program, which may come in any order and on any
/// files.
class Recording {
 public:
  /// If the program had more threads, several of them share one replay thread.
  static constexpr std::uint32_t most_threads = 256;

  /// `thread` is any number that identifies the thread. Empty ranges are dropped, and so is a read
  /// or a write that has only empty ranges.
  void add(Call call, std::int64_t thread, const std::string& file,
           std::span<const detail::Extent> ranges);
  [[nodiscard]] Workload finish() &&;

 private:
  /// The accessed ranges of each file, and their offsets in the single target.
  struct Placement {
    std::vector<std::vector<detail::Extent>> parts;
    std::vector<std::vector<std::uint64_t>> places;
    std::uint64_t extent = 0;
  };
  [[nodiscard]] Placement place_files(std::uint64_t unit) const;

  Workload workload_;
  std::map<std::string, std::uint32_t> files_;
  /// The file of each range of `workload_`.
  std::vector<std::uint32_t> file_numbers_;
  std::map<std::int64_t, std::uint32_t> threads_;
};

// Both readers throw `invalid_argument` with a clause that says what is wrong.
void read_trace(std::istream& text, Recording& recording);
void read_iolog(std::istream& text, Recording& recording);

/// Parses all of `text` as a decimal integer.
[[nodiscard]] std::uint64_t recorded_number(std::string_view text);

}  // namespace sluice::bench
