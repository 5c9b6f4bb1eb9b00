#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include <sluice/storage.hpp>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// The file that `SLUICE_TRACE` names: a JSON array of trace events, one on each line. Every event
/// is written at once and ends the array anew, so nothing is kept in memory and a kill loses
/// nothing. A failure is printed once, and ends the trace but not the program. No file is written
/// to unless it is new or begins as a trace.
class TraceFile {
 public:
  [[nodiscard]] static TraceFile& of_this_process();
  /// Null unless this process traces.
  [[nodiscard]] static const std::string* name();

  /// `event` is the inside of a JSON object.
  void append(std::string_view event) noexcept;

  /// Before the program opens `target`. If that is the trace, tracing stops. A target that the
  /// program creates must hold no events, so the trace then moves to its per-process name.
  void yield_to(const std::string& target, Mode mode);

  /// Slices of one track must nest, so a request that runs beside its thread's work gets a track of
  /// its own for that time.
  [[nodiscard]] int take_track();
  void give_back(int track);

 private:
  void open();
  /// Returns false if another process has the file. Throws unless the file is a trace.
  [[nodiscard]] bool replace_earlier_trace(const std::string& name);
  /// Returns false if the name is taken.
  [[nodiscard]] bool create(const std::string& name);
  [[nodiscard]] bool is_untouched() const;
  [[nodiscard]] std::string line_of(char lead, std::string_view event) const;
  void write_line(const std::string& line);
  void stop(const char* reason) noexcept;

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::string first_line_;
  Descriptor file_;
  std::string file_name_;
  bool has_stopped_ = false;
  /// Where the closing bracket is.
  std::uint64_t end_ = 0;
  int tracks_ = 0;
  std::set<int> free_tracks_;
};

}  // namespace sluice::detail
