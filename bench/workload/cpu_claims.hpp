#pragma once

#include <sched.h>

#include <array>
#include <atomic>

namespace sluice::bench {

/// Spreads threads over separate CPUs. Linux often wakes a thread on its waker's CPU, and separates
/// the two only after milliseconds. In a shorter pass, they would run one after the other.
class CpuClaims {
 public:
  void clear() {
    for (std::atomic<bool>& one : is_taken_) one.store(false, std::memory_order_relaxed);
  }

  /// If the calling thread's CPU is taken, moves the thread to a free CPU, if there is one. The
  /// thread does not stay bound to it.
  void claim_one() {
    cpu_set_t allowed;
    const int taken = sched_getcpu();
    if (taken < 0 || take(taken) || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    // Try the next CPU numbers first, since they are usually on the same NUMA node.
    for (int step = 1; step < CPU_SETSIZE; ++step) {
      const int cpu = (taken + step) % CPU_SETSIZE;
      if (!CPU_ISSET(cpu, &allowed) || !take(cpu)) continue;
      cpu_set_t own{};
      CPU_SET(cpu, &own);
      sched_setaffinity(0, sizeof own, &own);
      sched_setaffinity(0, sizeof allowed, &allowed);
      return;
    }
  }

 private:
  bool take(int cpu) {
    return cpu < CPU_SETSIZE && !is_taken_[static_cast<unsigned>(cpu)].exchange(true);
  }

  std::array<std::atomic<bool>, CPU_SETSIZE> is_taken_{};
};

}  // namespace sluice::bench
