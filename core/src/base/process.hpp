#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

// Fork safety. A forked child has a copy of its parent's objects but none of its threads, and it
// shares the parent's io_urings and NVMe controllers. The child must not wait for, use or destroy
// any of these resources.
namespace sluice::detail {

/// The number of forks between the start of the program and this process.
extern std::atomic<unsigned> process_generation;

/// Detects whether a fork has been in progress at any time since this object was constructed.
class ForkWatch {
 public:
  ForkWatch();
  [[nodiscard]] bool has_seen_fork() const;

 private:
  unsigned count_;
};

/// Takes the process-wide lock for short critical sections that a fork must not interrupt. `fork`
/// waits for this lock. The holder must take no other lock.
[[nodiscard]] std::unique_lock<std::mutex> lock_against_fork();

/// Records the process that constructed it, and detects a forked child without a system call.
class ProcessMark {
 public:
  [[nodiscard]] bool is_this_process() const { return creator_ == now(); }

 private:
  static unsigned now() { return process_generation.load(std::memory_order_relaxed); }
  unsigned creator_ = now();
};

template <class T>
struct Marked {
  ProcessMark mark;
  T value;
};

/// Returns the object in `place` if this process created it, and otherwise installs a new `T`. A
/// child leaves its parent's object untouched, since another thread may have been changing the
/// object at the time of the fork.
template <class T>
T& get_or_create(std::atomic<Marked<T>*>& place) {
  Marked<T>* seen = place.load(std::memory_order_acquire);
  if (seen != nullptr && seen->mark.is_this_process()) [[likely]]
    return seen->value;
  auto fresh = std::make_unique<Marked<T>>();
  return (place.compare_exchange_strong(seen, fresh.get()) ? fresh.release() : seen)->value;
}

/// Returns the process's single instance of `T`. The instance is never destroyed, because GPU
/// runtimes shut down in an order of their own. Unlike a static local variable, it is initialized
/// without a lock that a forked child could inherit.
template <class T>
T& process_wide() {
  static constinit std::atomic<Marked<T>*> place = nullptr;
  return get_or_create(place);
}

/// A data member with a separate value in each process. The value is constructed at its first use.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    const Marked<T>* last = place_.load(std::memory_order_acquire);
    if (last != nullptr && last->mark.is_this_process()) delete last;
  }

  T& operator*() const { return get_or_create(place_); }
  T* operator->() const { return &**this; }

 private:
  mutable std::atomic<Marked<T>*> place_ = nullptr;
};

/// Like `make_shared`, except that a forked child never destroys the object.
template <class T, class... Arguments>
std::shared_ptr<T> make_for_this_process(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [mark = ProcessMark()](T* object) {
            if (mark.is_this_process()) delete object;
          }};
}

}  // namespace sluice::detail
