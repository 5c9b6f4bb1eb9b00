#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace sluice::detail {

/// Idle objects that are costly to make, kept for the next request.
template <class T>
class FreeList {
 public:
  /// The most recently used object that `fits`, or null.
  template <class Fits>
  std::unique_ptr<T> take(const Fits& fits) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::find_if(idle_.rbegin(), idle_.rend(), [&](const auto& item) { return fits(*item); });
    if (found == idle_.rend()) return nullptr;
    std::unique_ptr<T> item = std::move(*found);
    idle_.erase(std::next(found).base());
    return item;
  }
  std::unique_ptr<T> take() {
    return take([](const T&) { return true; });
  }

  /// If `most` are idle already, the oldest is destroyed.
  void put(std::unique_ptr<T> item, std::size_t most = std::numeric_limits<std::size_t>::max()) {
    std::unique_ptr<T> leaving;
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(item));
    if (idle_.size() <= most) return;
    leaving = std::move(idle_.front());
    idle_.erase(idle_.begin());
  }

  void clear() {
    // Destroyed after the lock is dropped, since a destructor may wait for a device.
    std::vector<std::unique_ptr<T>> leaving;
    const std::lock_guard lock(mutex_);
    leaving.swap(idle_);
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace sluice::detail
