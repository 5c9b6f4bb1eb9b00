#pragma once

#include <string>

#include "base/fail.hpp"
#include "base/shared_with_children.hpp"

namespace sluice::detail {

/// Remembers that a sync has failed. Linux, like a drive, reports a lost write only once, and to
/// only one of the threads or forked children that sync. A second sync would appear to succeed.
class SyncRecord {
 public:
  /// Runs `sync`, or throws if an earlier sync has failed. Calls are serialized, so that no call
  /// misses a failure that another call has just received.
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
      // Assume failure during the call: a process that dies in it may have consumed the error
      // report.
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
