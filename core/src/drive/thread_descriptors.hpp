#pragma once

#include <array>
#include <atomic>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// Per-thread descriptors of one file, for threads that make many small reads in parallel. Each
/// system call updates the reference count of its open file. 16 threads that share that cache line
/// reach only a third of the read rate.
class ThreadDescriptors {
 public:
  /// The limit for all files together, so that enough descriptors are left for the program.
  static constexpr unsigned most_open = 64;

  explicit ThreadDescriptors(const Descriptor& shared);
  ThreadDescriptors(const ThreadDescriptors&) = delete;
  ThreadDescriptors& operator=(const ThreadDescriptors&) = delete;
  ~ThreadDescriptors();

  /// Returns the calling thread's own descriptor if it has one, and otherwise the shared
  /// descriptor.
  [[nodiscard]] int current() const {
    const int own = by_thread_[thread_index()].load(std::memory_order_acquire);
    return own >= 0 ? own : shared_.get();
  }

  /// Like `current`, but counts the read, and opens a descriptor for the thread if there is
  /// contention.
  [[nodiscard]] int for_small_read() {
    constexpr unsigned reads_between_checks = 256;
    thread_local unsigned reads = 0;
    const int fd = current();
    if (fd == shared_.get() && ++reads % reads_between_checks == 0) open_if_contended();
    return fd;
  }

 private:
  static constexpr unsigned places = 32;

  /// Returns the thread's index. Threads with the same index share a descriptor, which is only
  /// slower.
  static unsigned thread_index() {
    static std::atomic<unsigned> threads_seen = 0;
    thread_local const unsigned place = threads_seen++ % places;
    return place;
  }
  void open_if_contended();

  const Descriptor& shared_;
  std::array<std::atomic<int>, places> by_thread_;
  std::atomic<unsigned> last_checker_ = places;
};

}  // namespace sluice::detail
