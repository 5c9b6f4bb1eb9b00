#pragma once

#include <array>
#include <atomic>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// Further descriptors of one file, for threads that make many small reads of it side by side.
/// Linux counts each call in the open file that it names, and 16 threads that share that cache line
/// reach a third of the rate.
class ThreadDescriptors {
 public:
  /// For all files together, so that the program keeps its descriptors for itself.
  static constexpr unsigned most_open = 64;

  explicit ThreadDescriptors(const Descriptor& shared);
  ThreadDescriptors(const ThreadDescriptors&) = delete;
  ThreadDescriptors& operator=(const ThreadDescriptors&) = delete;
  ~ThreadDescriptors();

  /// The calling thread's own, or else the shared one.
  [[nodiscard]] int current() const {
    const int own = by_thread_[thread_place()].load(std::memory_order_acquire);
    return own >= 0 ? own : shared_.get();
  }

  /// The same, and counts towards opening one.
  [[nodiscard]] int for_small_read() {
    constexpr unsigned reads_between_asks = 256;
    thread_local unsigned reads = 0;
    const int fd = current();
    if (fd == shared_.get() && ++reads % reads_between_asks == 0) open_if_contended();
    return fd;
  }

 private:
  static constexpr unsigned places = 32;

  /// Threads that have the same place share a descriptor, which is only slower.
  static unsigned thread_place() {
    static std::atomic<unsigned> threads_seen = 0;
    thread_local const unsigned place = threads_seen++ % places;
    return place;
  }
  void open_if_contended();

  const Descriptor& shared_;
  std::array<std::atomic<int>, places> by_thread_;
  std::atomic<unsigned> last_to_ask_ = places;
};

}  // namespace sluice::detail
