#include "storage/write_ledger.hpp"

namespace sluice::detail {

WriteLedger::Entry::Entry(WriteLedger& ledger) : ledger_(ledger) {
  ledger.book_.with_lock([&](Book& book) {
    if (book.is_committed)
      fail(ErrorKind::invalid_argument, "{} is committed; open it again to change it",
           ledger.name_);
    ++book.in_flight;
  });
}

WriteLedger::Entry::~Entry() {
  ledger_.book_.with_lock([&](Book& book) {
    --book.in_flight;
    book.is_written = true;
    book.is_excused = false;
    book.has_failed_write |= !is_harmless_;
  });
}

WriteLedger::~WriteLedger() {
  if (!opener_.is_here()) return;
  const Book book = book_.with_lock([](const Book& shared) { return shared; });
  if (book.is_committed || book.is_discarded || book.is_excused || book.has_failed_write) return;
  // An exception on its way explains a missing file, but not one whose sync() has succeeded.
  const bool is_unwinding = std::uncaught_exceptions() > exceptions_at_opening_;
  if (book.is_synced || (book.is_written && !is_unwinding)) {
    report_unseen(fmt::format(
        "what was written to {} has been dropped{}: with Mode::replace, only commit() keeps it",
        name_, forks_.has_seen_one() ? ", unless a forked child commits it" : ""));
  }
}

bool WriteLedger::is_committed() const {
  return book_.with_lock([](const Book& book) { return book.is_committed; });
}

void WriteLedger::sync(const std::function<void()>& sync) {
  try {
    sync();
  } catch (const Error&) {
    book_.with_lock([](Book& book) { book.is_excused = true; });
    throw;
  }
  book_.with_lock([](Book& book) {
    book.is_synced = true;
    book.is_excused = false;
  });
}

void WriteLedger::commit(const std::function<void(bool&)>& publish) {
  book_.with_lock([&](Book& book) {
    if (book.is_committed) return;
    book.is_excused = true;
    if (book.is_discarded) fail(ErrorKind::invalid_argument, "{} has been discarded", name_);
    if (book.has_failed_write)
      fail(ErrorKind::io, "{} was not replaced, because a write to it failed", name_);
    if (book.in_flight > 0) {
      fail(ErrorKind::invalid_argument, "wait for the writes to {} before committing it{}", name_,
           forks_.has_seen_one() ? "; one that a forked child died in never ends" : "");
    }
    publish(book.is_committed);
  });
}

void WriteLedger::discard(const std::function<void()>& drop) {
  book_.with_lock([&](Book& book) {
    if (book.is_committed) fail(ErrorKind::invalid_argument, "{} is committed already", name_);
    book.is_discarded = true;
    drop();
  });
}

}  // namespace sluice::detail
