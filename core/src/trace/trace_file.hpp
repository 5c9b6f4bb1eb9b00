#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include <sluice/storage.hpp>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// The file that `SLUICE_TRACE` names: a JSON array of trace events, one per line. Each event is
/// written immediately, together with a new closing bracket, so nothing is buffered and a kill
/// loses nothing. A failure is printed once, and stops the trace but not the program. An existing
/// file is overwritten only if it is an earlier trace.
class TraceFile {
 public:
  [[nodiscard]] static TraceFile& of_this_process();
  /// Returns the trace's name, or null if tracing is disabled.
  [[nodiscard]] static const std::string* name();

  /// `event` is the content of a JSON object, without the braces.
  void append(std::string_view event) noexcept;

  /// Called before the program opens `target`. If `target` is the trace file, tracing stops. If the
  /// program creates the target, the trace also moves to its per-process name, so that the target
  /// contains no events.
  void yield_to(const std::string& target, Mode mode);

  /// Reserves a track for an asynchronous request. The slices of one track must nest, so a request
  /// that overlaps with its thread's work needs its own track.
  [[nodiscard]] int take_track();
  void release_track(int track);

 private:
  void open();
  /// Returns false if another process is using the file. Throws unless the file is a trace.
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
  /// The offset of the closing bracket.
  std::uint64_t end_ = 0;
  int tracks_ = 0;
  std::set<int> free_tracks_;
};

}  // namespace sluice::detail
