#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace sluice::detail {

/// The process's one `T`. It is never destroyed, because GPU runtimes shut down in an order of
/// their own. A forked child has none of its parent's threads, so it starts with a fresh one.
template <class T>
T& process_wide() {
  static std::atomic<T*> instance;
  [[maybe_unused]] static const int forgets_on_fork =
      pthread_atfork(nullptr, nullptr, [] { instance = nullptr; });
  T* current = instance.load(std::memory_order_acquire);
  if (current != nullptr) return *current;
  auto fresh = std::make_unique<T>();
  return instance.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

/// Tells the process that made it from a forked child, with no system call.
class ProcessMark {
 public:
  [[nodiscard]] bool is_here() const { return maker_ == &process_wide<Identity>(); }

 private:
  struct Identity {};
  const Identity* maker_ = &process_wide<Identity>();
};

}  // namespace sluice::detail
