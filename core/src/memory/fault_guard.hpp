#pragma once

#include <atomic>
#include <cstdint>

#include "memory/pages.hpp"

namespace sluice::detail {

/// Keeps a mapping of a file from killing the process. A load from a page that the file has lost
/// raises SIGBUS. The guard's handler then lays zeros over the mapping from that page on, notes
/// that, and lets the load go on. So whoever has copied from the mapping must ask `spoils`.
///
/// Every other SIGBUS goes to the handler that the program had before.
class FaultGuard {
 public:
  /// The guard must end before the pages do.
  explicit FaultGuard(const Pages& pages);
  FaultGuard(const FaultGuard&) = delete;
  FaultGuard& operator=(const FaultGuard&) = delete;
  ~FaultGuard();

  /// Whether guards protect the calling thread. They do not if it blocks SIGBUS, or if the program
  /// has since installed a handler of its own. It takes two system calls.
  [[nodiscard]] static bool is_in_place();
  /// The same, for a caller who may be about to make the first guard.
  [[nodiscard]] static bool put_in_place();

  /// Whether zeros have taken the place of any byte before `end`.
  [[nodiscard]] bool spoils(const std::byte* end) const {
    // The loads of a copy must come before this one.
    std::atomic_signal_fence(std::memory_order_seq_cst);
#if defined(__aarch64__)
    asm volatile("dmb ishld" ::: "memory");
#endif
    return address_of(end) > place_.spoiled_from.load();
  }

  /// The program reads these pages itself, so it is told at once if they turn to zeros.
  void announce_faults() const { place_.announces = true; }

  /// An entry of the table that the handler searches.
  struct Place {
    std::atomic<std::uintptr_t> start = 0;
    std::atomic<std::uintptr_t> end = 0;
    std::atomic<std::uintptr_t> spoiled_from = 0;
    std::atomic<bool> announces = false;
    Place* next = nullptr;
    Place* next_free = nullptr;
  };

 private:
  Place& place_;
};

/// Has Linux do the copy, which is slower, and fails instead of raising a signal. Returns 0 or an
/// errno.
[[nodiscard]] int copy_without_signals(void* to, const void* from, std::size_t size);

/// Whether the word can be loaded, and has this value. It is several times quicker than such a
/// copy.
[[nodiscard]] bool holds_without_signals(const std::uint32_t* word, std::uint32_t value);

}  // namespace sluice::detail
