#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "execute/execution.hpp"

namespace sluice::detail {

/// How the CPU gets at the stored bytes of one step: by blocking calls, or out of a mapping. Its
/// threads may call it at once.
class CachedSource {
 public:
  CachedSource(const Execution& execution, const Step& step, Probe& probe);

  /// Reads a part into memory that holds it back to back. Throws if a mapping has lost its pages.
  /// `is_behind` says that the link is waiting for the CPU.
  void read(Extent part, std::byte* packed, bool is_behind = true);

 private:
  void copy_rows(Extent part, std::byte* packed, bool streams) const;
  void read_through_windows(Extent range, std::byte* memory, bool streams);
  [[nodiscard]] std::shared_ptr<const HeldMapping> window_around(std::uint64_t offset);
  void copy(const HeldMapping& mapping, Extent range, std::byte* memory, bool streams) const;

  const Execution& execution_;
  const Step& step_;
  /// The held or the kept one.
  const HeldMapping* mapping_ = nullptr;
  bool is_guarded_ = true;
  /// What the windows lie over.
  Extent covered_{};
  std::mutex windows_mutex_;
  /// A thread may be a little behind the others, so the last two stay mapped.
  std::array<std::shared_ptr<const HeldMapping>, 2> windows_;
};

/// For a mapping that no longer shows its file. A step that was a guess gives way to another plan.
[[noreturn]] inline void fail_lost_pages(const Execution& execution, const Step& step) {
  fail_system(step.is_guess ? ErrorKind::unavailable : ErrorKind::io, EIO,
              "{} was truncated while it was being read, or has a bad block",
              execution.volume().name());
}

}  // namespace sluice::detail
