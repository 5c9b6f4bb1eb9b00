#include "schedule/stream_order.hpp"

#include <limits>
#include <vector>

#include "base/fail.hpp"
#include "base/process.hpp"

namespace sluice::detail {
namespace {

constexpr std::uint64_t not_yet = std::numeric_limits<std::uint64_t>::max();

struct FailedRead {
  StreamPosition position;
  Error error;
  /// The number of the first call that the program made after it had seen the failure.
  std::uint64_t seen_at = not_yet;
};

struct FailedReads {
  /// Drops the failures that the program has seen, unless a write in flight may still need them.
  /// The caller holds the mutex.
  void forget_seen_ones() {
    if (writes == 0) std::erase_if(all, [](const auto& one) { return one.seen_at != not_yet; });
    has_any = !all.empty();
  }

  std::atomic<std::uint64_t> next_number = 0;
  std::atomic<std::size_t> writes = 0;
  std::atomic<bool> has_any = false;
  std::mutex mutex;
  std::vector<FailedRead> all;
};

FailedReads& failed_reads() { return process_wide<FailedReads>(); }

bool is_behind(const StreamPosition& write, const StreamPosition& read) {
  const auto [backend, handle, device] = write.stream;
  if (write.number < read.number) return false;
  if (backend == Backend::host) return write.thread == read.thread;
  return backend == read.stream.backend && handle == read.stream.handle &&
         (device == read.stream.device || device < 0 || read.stream.device < 0);
}

}  // namespace

StreamPosition::StreamPosition(Stream in) : stream(in), number(failed_reads().next_number++) {}

void EnqueuedRead::note_failure(const Error& error) const noexcept {
  FailedReads& failed = failed_reads();
  const std::lock_guard lock(failed.mutex);
  failed.all.push_back({position_, deep_copy_of(error)});
  failed.has_any = true;
}

void EnqueuedRead::note_outcome_seen() const noexcept {
  FailedReads& failed = failed_reads();
  if (!failed.has_any) return;
  const std::lock_guard lock(failed.mutex);
  for (FailedRead& one : failed.all) {
    if (one.position.number == position_.number && one.seen_at == not_yet)
      one.seen_at = failed.next_number;
  }
  failed.forget_seen_ones();
}

OrderedWrite::OrderedWrite(Stream stream) : position_(stream) { ++failed_reads().writes; }

OrderedWrite::~OrderedWrite() {
  FailedReads& failed = failed_reads();
  if (--failed.writes > 0 || !failed.has_any) return;
  const std::lock_guard lock(failed.mutex);
  failed.forget_seen_ones();
}

void OrderedWrite::require_no_failed_read() const {
  FailedReads& failed = failed_reads();
  if (!failed.has_any) return;
  const std::lock_guard lock(failed.mutex);
  for (const auto& [read, error, seen_at] : failed.all) {
    if (position_.number >= seen_at || !is_behind(position_, read)) continue;
    fail(ErrorKind::io, "nothing was written, since a read that was enqueued before has failed: {}",
         error.what());
  }
}

}  // namespace sluice::detail
