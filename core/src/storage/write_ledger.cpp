#include "storage/write_ledger.hpp"

namespace sluice::detail {

WriteLedger::Entry::Entry(WriteLedger& ledger) : ledger_(ledger) {
  ledger.state_.with_lock([&](State& state) {
    if (state.is_committed)
      fail(ErrorKind::invalid_argument, "{} is committed; open it again to change it",
           ledger.name_);
    ++state.in_flight;
  });
}

WriteLedger::Entry::~Entry() {
  ledger_.state_.with_lock([&](State& state) {
    --state.in_flight;
    state.is_written = true;
    state.has_reported_error = false;
    state.has_failed_write |= !is_harmless_;
  });
}

WriteLedger::~WriteLedger() {
  if (!opener_.is_this_process()) return;
  const State state = state_.with_lock([](const State& shared) { return shared; });
  if (state.is_committed || state.is_discarded || state.has_reported_error ||
      state.has_failed_write)
    return;
  // An exception on its way explains a missing file, but not one whose sync() has succeeded.
  const bool is_unwinding = std::uncaught_exceptions() > exceptions_at_opening_;
  if (state.is_synced || (state.is_written && !is_unwinding)) {
    print_warning(fmt::format(
        "what was written to {} has been dropped{}: with Mode::replace, only commit() keeps it",
        name_, forks_.has_seen_fork() ? ", unless a forked child commits it" : ""));
  }
}

bool WriteLedger::is_committed() const {
  return state_.with_lock([](const State& state) { return state.is_committed; });
}

void WriteLedger::sync(const std::function<void()>& sync) {
  try {
    sync();
  } catch (const Error&) {
    state_.with_lock([](State& state) { state.has_reported_error = true; });
    throw;
  }
  state_.with_lock([](State& state) {
    state.is_synced = true;
    state.has_reported_error = false;
  });
}

void WriteLedger::commit(const std::function<void(bool&)>& publish) {
  state_.with_lock([&](State& state) {
    if (state.is_committed) return;
    state.has_reported_error = true;
    if (state.is_discarded) fail(ErrorKind::invalid_argument, "{} has been discarded", name_);
    if (state.has_failed_write)
      fail(ErrorKind::io, "{} was not replaced, because a write to it failed", name_);
    if (state.in_flight > 0) {
      fail(ErrorKind::invalid_argument, "wait for the writes to {} before committing it{}", name_,
           forks_.has_seen_fork() ? "; one that a forked child died in never ends" : "");
    }
    publish(state.is_committed);
  });
}

void WriteLedger::discard(const std::function<void()>& drop) {
  state_.with_lock([&](State& state) {
    if (state.is_committed) fail(ErrorKind::invalid_argument, "{} is committed already", name_);
    state.is_discarded = true;
    drop();
  });
}

}  // namespace sluice::detail
