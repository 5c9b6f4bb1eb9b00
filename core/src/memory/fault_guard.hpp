#pragma once

#include <atomic>
#include <cstdint>

#include "memory/pages.hpp"

namespace sluice::detail {

/// Keeps a file mapping from killing the process. A load from a page that the file no longer has
/// raises SIGBUS. The guard's signal handler then maps zeros over the rest of the mapping, records
/// the fault, and lets the load continue. Code that has copied from the mapping must therefore
/// check `has_faulted_before` afterwards.
///
/// Every other SIGBUS is forwarded to the handler that the program had installed before.
class FaultGuard {
 public:
  /// The guard must be destroyed before `pages`.
  explicit FaultGuard(const Pages& pages);
  FaultGuard(const FaultGuard&) = delete;
  FaultGuard& operator=(const FaultGuard&) = delete;
  ~FaultGuard();

  /// Whether guards protect the calling thread. They do not if the thread blocks SIGBUS, or if the
  /// program has since installed a handler of its own. The check costs two system calls.
  [[nodiscard]] static bool is_installed();
  /// Like `is_installed`, but first installs the handler if no guard has done so yet.
  [[nodiscard]] static bool install();

  /// Whether the handler has replaced any byte before `end` with zeros.
  [[nodiscard]] bool has_faulted_before(const std::byte* end) const {
    // Orders the loads of the caller's copy before the load of `faulted_from`.
    std::atomic_signal_fence(std::memory_order_seq_cst);
#if defined(__aarch64__)
    asm volatile("dmb ishld" ::: "memory");
#endif
    return address_of(end) > entry_.faulted_from.load();
  }

  /// Makes the handler print a warning at the first fault. This is for a mapping that the program
  /// reads itself.
  void announce_faults() const { entry_.announces = true; }

  /// An entry of the list of guarded mappings, which the signal handler searches.
  struct Entry {
    std::atomic<std::uintptr_t> start = 0;
    std::atomic<std::uintptr_t> end = 0;
    std::atomic<std::uintptr_t> faulted_from = 0;
    std::atomic<bool> announces = false;
    Entry* next = nullptr;
    Entry* next_free = nullptr;
  };

 private:
  Entry& entry_;
};

/// Copies through a system call, which is slower than `memcpy` but fails instead of raising a
/// signal. Returns 0 or an errno.
[[nodiscard]] int copy_without_signals(void* to, const void* from, std::size_t size);

/// Whether `word` can be loaded and equals `value`. Raises no signal, and is several times faster
/// than `copy_without_signals`.
[[nodiscard]] bool equals_without_signals(const std::uint32_t* word, std::uint32_t value);

}  // namespace sluice::detail
