#pragma once

#include <chrono>
#include <thread>

namespace sluice::detail {

inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Backoff for one polling loop. `pause` first spins, while a wake-up would cost more than the
/// wait. Later calls yield to other threads, and finally sleep.
class Backoff {
 public:
  void pause() {
    if (rounds_ < spin_rounds) {
      for (int i = 0; i < 8; ++i) cpu_relax();
    } else if (rounds_ < spin_rounds + yield_rounds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      return;
    }
    ++rounds_;
  }

 private:
  static constexpr unsigned spin_rounds = 64;
  static constexpr unsigned yield_rounds = 2000;
  unsigned rounds_ = 0;
};

}  // namespace sluice::detail
