#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string_view>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// The file that `SLUICE_TRACE` names: a JSON array of trace events, one on each line. Every event
/// is written at once and ends the array anew, so nothing is kept in memory and a kill loses
/// nothing. A failure is printed once, and ends the trace but not the program.
class TraceFile {
 public:
  [[nodiscard]] static TraceFile& of_this_process();
  /// Null unless this process traces.
  [[nodiscard]] static const std::string* name();

  /// `event` is the inside of a JSON object.
  void append(std::string_view event) noexcept;

  /// Slices of one track must nest, so a request that runs beside its thread's work gets a track of
  /// its own for that time.
  [[nodiscard]] int take_track();
  void give_back(int track);

 private:
  void open();
  void write_line(char lead, std::string_view event);

  const pid_t process_ = getpid();
  std::mutex mutex_;
  Descriptor file_;
  bool has_failed_ = false;
  /// Where the closing bracket is.
  std::uint64_t end_ = 0;
  int tracks_ = 0;
  std::set<int> free_tracks_;
};

}  // namespace sluice::detail
