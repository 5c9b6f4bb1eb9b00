#pragma once

#include <string>

#include "base/fail.hpp"
#include "base/shared_with_children.hpp"

namespace sluice::detail {

/// Remembers a failure to make bytes durable. Linux, like a drive, reports a lost write only once,
/// and to only one of the threads and children that ask. A second try would seem to succeed.
class SyncRecord {
 public:
  /// Runs `sync`, unless one has ever failed. Calls take turns, so none can overlook a failure that
  /// another has just been given.
  template <class Sync>
  void run(const std::string& name, const Sync& sync) const {
    first_.with_lock([&](Failure& first) {
      if (first.has_happened) {
        throw Error(
            ErrorKind::io,
            fmt::format(
                "an earlier attempt to make {} durable failed{}, so bytes may be "
                "lost; open it again, and write them again",
                name,
                first.code == 0 ? "" : " (" + std::generic_category().message(first.code) + ")"),
            first.code);
      }
      // A process that dies in the call may take a failure with it.
      first.has_happened = true;
      try {
        sync();
      } catch (const Error& error) {
        first.code = error.system_error();
        throw;
      }
      first.has_happened = false;
    });
  }

  void require_no_failure(const std::string& name) const {
    run(name, [] {});
  }

 private:
  struct Failure {
    bool has_happened = false;
    int code = 0;
  };
  SharedWithChildren<Failure> first_;
};

}  // namespace sluice::detail
