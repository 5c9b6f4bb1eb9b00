#pragma once

#include <cstdint>
#include <optional>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// Counts the inotify events of one file. All counters of a process share one inotify instance,
/// since a user may have only 128 by default.
class WriteEvents {
 public:
  /// `mask` selects the events, such as `IN_MODIFY`.
  WriteEvents(const Descriptor& file, std::uint32_t mask);
  WriteEvents(const WriteEvents&) = delete;
  WriteEvents& operator=(const WriteEvents&) = delete;
  ~WriteEvents();

  /// Two counts differ if an event has come between them. Empty if Linux has refused the watch.
  [[nodiscard]] std::optional<std::uint64_t> count() const;

 private:
  int watch_ = -1;
};

}  // namespace sluice::detail
