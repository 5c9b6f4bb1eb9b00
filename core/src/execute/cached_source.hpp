#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "execute/execution.hpp"

namespace sluice::detail {

/// Reads the stored bytes of one step on the CPU, by blocking calls or from a mapping. The step's
/// threads may call it concurrently.
class CachedSource {
 public:
  CachedSource(const Execution& execution, const Step& step, Probe& probe);

  /// Reads `part` into the contiguous buffer `packed`. Throws if a mapping has lost its pages.
  /// `is_behind` tells whether the GPU's copy engine is waiting for the CPU.
  void read(Extent part, std::byte* packed, bool is_behind = true);

 private:
  void copy_rows(Extent part, std::byte* packed, bool streams) const;
  void read_through_windows(Extent range, std::byte* memory, bool streams);
  [[nodiscard]] std::shared_ptr<const FileMapping> window_around(std::uint64_t offset);
  void copy(const FileMapping& mapping, Extent range, std::byte* memory, bool streams) const;

  const Execution& execution_;
  const Step& step_;
  /// A Registration's mapping or the storage's mapping for lookups, if the step uses either.
  const FileMapping* mapping_ = nullptr;
  bool is_guarded_ = true;
  /// The range of the storage that the windows (temporary mappings) cover.
  Extent covered_{};
  std::mutex windows_mutex_;
  /// The last two windows stay mapped, since one thread may lag behind the others.
  std::array<std::shared_ptr<const FileMapping>, 2> windows_;
};

/// Throws for a mapping that no longer shows its file. If the step was optional, the error is
/// `unavailable`, so that the transfer is planned again.
[[noreturn]] inline void fail_lost_pages(const Execution& execution, const Step& step) {
  fail_system(step.is_optional ? ErrorKind::unavailable : ErrorKind::io, EIO,
              "{} was truncated while it was being read, or has a bad block",
              execution.volume().name());
}

}  // namespace sluice::detail
