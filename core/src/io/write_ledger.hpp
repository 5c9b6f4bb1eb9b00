#pragma once

#include <mutex>
#include <string>

#include "base/fail.hpp"

namespace sluice::detail {

/// Keeps `commit` from publishing a file that a write is still filling, or has left incomplete.
class WriteLedger {
 public:
  /// One write, from its call to its end. It counts as failed unless told otherwise.
  class Entry {
   public:
    Entry(WriteLedger& ledger, const std::string& name) : ledger_(ledger) {
      const std::lock_guard lock(ledger.mutex_);
      if (ledger.committed_) {
        fail(ErrorKind::invalid_argument, "{} is committed; open it again to change it", name);
      }
      ++ledger.in_flight_;
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() {
      const std::lock_guard lock(ledger_.mutex_);
      --ledger_.in_flight_;
      ledger_.failed_ = ledger_.failed_ || !harmless_;
    }

    void mark_harmless() { harmless_ = true; }

   private:
    WriteLedger& ledger_;
    bool harmless_ = false;
  };

  [[nodiscard]] bool is_committed() {
    const std::lock_guard lock(mutex_);
    return committed_;
  }

  template <class Publish>
  void commit(const std::string& name, const Publish& publish) {
    const std::lock_guard lock(mutex_);
    if (committed_) return;
    if (in_flight_ > 0) {
      fail(ErrorKind::invalid_argument, "wait for the writes to {} before committing it", name);
    }
    if (failed_) fail(ErrorKind::io, "{} was not replaced, because a write to it failed", name);
    // Linux reports a failed write-back once, so a second try would seem to succeed.
    failed_ = true;
    publish();
    committed_ = true;
  }

 private:
  std::mutex mutex_;
  unsigned in_flight_ = 0;
  bool failed_ = false;
  bool committed_ = false;
};

}  // namespace sluice::detail
