#pragma once

#include <cstdint>
#include <thread>

#include <sluice/error.hpp>
#include <sluice/stream.hpp>

// A stream's later work runs even if an enqueued read has failed, on memory that lacks its bytes.
// So that no file gets the results, a write fails too if it was called for before the program
// learned of that failure.
namespace sluice::detail {

/// A call's place among the calls of this process.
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

  /// Before the stream goes on.
  void note_failure(const Error& error) const noexcept;
  void note_outcome_seen() const noexcept;

 private:
  StreamPosition position_;
};

/// A write on the host's stream, or on none, follows all enqueued reads of its thread.
class OrderedWrite {
 public:
  explicit OrderedWrite(Stream stream);
  OrderedWrite(const OrderedWrite&) = delete;
  OrderedWrite& operator=(const OrderedWrite&) = delete;
  ~OrderedWrite();

  /// Once the stream has reached the write.
  void require_no_failed_read() const;

 private:
  StreamPosition position_;
};

}  // namespace sluice::detail
