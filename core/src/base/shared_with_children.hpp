#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <memory>
#include <new>
#include <type_traits>

#include "base/fail.hpp"
#include "base/sizes.hpp"

namespace sluice::detail {

/// A value and its lock in memory that a process shares with its forked children, just as they
/// share open files. If a process dies while it holds the lock, the value stays as it was at that
/// moment.
template <class T>
class SharedWithChildren {
  static_assert(std::is_trivially_destructible_v<T>, "no process knows that it is the last");

 public:
  SharedWithChildren() {
    void* memory =
        mmap(nullptr, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fail_system(ErrorKind::out_of_memory, errno, "cannot map a page");
    shared_ = new (memory) Shared;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared_->mutex, &attributes);
  }
  SharedWithChildren(const SharedWithChildren&) = delete;
  SharedWithChildren& operator=(const SharedWithChildren&) = delete;
  ~SharedWithChildren() { munmap(shared_, mapped_size()); }

  template <class Use>
  auto with_lock(const Use& use) const {
    if (pthread_mutex_lock(&shared_->mutex) == EOWNERDEAD)
      pthread_mutex_consistent(&shared_->mutex);
    const auto unlock = [](pthread_mutex_t* mutex) { pthread_mutex_unlock(mutex); };
    const std::unique_ptr<pthread_mutex_t, decltype(unlock)> held(&shared_->mutex, unlock);
    return use(shared_->value);
  }

 private:
  struct Shared {
    pthread_mutex_t mutex{};
    T value{};
  };

  /// The size is rounded up to whole pages. Otherwise ThreadSanitizer would attribute these
  /// accesses to the next user of the address.
  static std::size_t mapped_size() { return round_up(sizeof(Shared), page_size()); }

  Shared* shared_;
};

}  // namespace sluice::detail
