#pragma once

#include <istream>
#include <map>

#include "workload/workload.hpp"

namespace sluice::bench {

/// Gathers the calls of a recorded program, which come in any order and on any files.
class Recording {
 public:
  /// Beyond this many threads, some share one.
  static constexpr std::uint32_t most_threads = 256;

  /// `thread` is any number that tells threads apart. Ranges that are empty are left out, and so is
  /// a read or a write that has no others.
  void add(Call call, std::int64_t thread, const std::string& file,
           std::span<const detail::Extent> ranges);
  [[nodiscard]] Workload finish() &&;

 private:
  /// The touched parts of each file, and where they come to lie in the one target.
  struct Placement {
    std::vector<std::vector<detail::Extent>> parts;
    std::vector<std::vector<std::uint64_t>> places;
    std::uint64_t extent = 0;
  };
  [[nodiscard]] Placement place_files(std::uint64_t unit) const;

  Workload workload_;
  std::map<std::string, std::uint32_t> files_;
  /// By range.
  std::vector<std::uint32_t> file_numbers_;
  std::map<std::int64_t, std::uint32_t> threads_;
};

// Each throws `invalid_argument` with a clause that says what is wrong.
void read_trace(std::istream& text, Recording& recording);
void read_iolog(std::istream& text, Recording& recording);

/// A whole decimal number that is all of `text`.
[[nodiscard]] std::uint64_t recorded_number(std::string_view text);

}  // namespace sluice::bench
