#pragma once

#include <exception>
#include <functional>
#include <string>

#include "base/process.hpp"
#include "base/shared_with_children.hpp"

namespace sluice::detail {

/// Follows the writes to a `Mode::replace` file, those of forked children too. It keeps `commit`
/// from publishing a file that is incomplete, and reports one that is dropped by mistake.
class WriteLedger {
 public:
  /// One write, from its call to its end. It counts as failed unless told otherwise.
  class Entry {
   public:
    explicit Entry(WriteLedger& ledger);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    void mark_harmless(bool is_harmless = true) { is_harmless_ = is_harmless; }

   private:
    WriteLedger& ledger_;
    bool is_harmless_ = false;
  };

  explicit WriteLedger(std::string name) : name_(std::move(name)) {}
  WriteLedger(const WriteLedger&) = delete;
  WriteLedger& operator=(const WriteLedger&) = delete;
  ~WriteLedger();

  [[nodiscard]] bool is_committed() const;
  /// Runs `sync`, and notes how it went.
  void sync(const std::function<void()>& sync);
  /// Runs `publish`, unless that has been done. It sets its argument once the file has the name.
  void commit(const std::function<void(bool& is_published)>& publish);
  /// Runs `drop`, unless the file is committed.
  void discard(const std::function<void()>& drop);

 private:
  struct State {
    unsigned in_flight = 0;
    bool is_written = false;
    bool is_synced = false;
    bool has_failed_write = false;
    /// The caller has been thrown an error, and so knows that there is no new file.
    bool has_reported_error = false;
    bool is_committed = false;
    bool is_discarded = false;
  };

  std::string name_;
  ProcessMark opener_;
  ForkWatch forks_;
  int exceptions_at_opening_ = std::uncaught_exceptions();
  SharedWithChildren<State> state_;
};

}  // namespace sluice::detail
