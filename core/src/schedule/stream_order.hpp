#pragma once

#include <cstdint>
#include <thread>

#include <sluice/error.hpp>
#include <sluice/stream.hpp>

// A stream's later work runs even if an enqueued read has failed, and so computes on memory that
// lacks the data. To keep such results out of files, a later write also fails if the program issued
// it before seeing the read's failure.
namespace sluice::detail {

/// A call's stream, thread and sequence number within this process.
struct StreamPosition {
  explicit StreamPosition(Stream in);

  Stream stream;
  std::thread::id thread = std::this_thread::get_id();
  std::uint64_t number;
};

class EnqueuedRead {
 public:
  explicit EnqueuedRead(Stream stream) : position_(stream) {}
  EnqueuedRead(const EnqueuedRead&) = delete;
  EnqueuedRead& operator=(const EnqueuedRead&) = delete;
  ~EnqueuedRead() { note_outcome_seen(); }

  /// Must be called before the stream continues past the read.
  void note_failure(const Error& error) const noexcept;
  void note_outcome_seen() const noexcept;

 private:
  StreamPosition position_;
};

/// A write that is ordered after enqueued reads. A write on the host's stream, or with no stream,
/// is ordered after all enqueued reads of its thread.
class OrderedWrite {
 public:
  explicit OrderedWrite(Stream stream);
  OrderedWrite(const OrderedWrite&) = delete;
  OrderedWrite& operator=(const OrderedWrite&) = delete;
  ~OrderedWrite();

  /// Throws if an earlier enqueued read has failed. Call this once the stream has reached the
  /// write.
  void require_no_failed_read() const;

 private:
  StreamPosition position_;
};

}  // namespace sluice::detail
