#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace sluice::detail {

/// A cache of idle objects that are expensive to create.
template <class T>
class FreeList {
 public:
  /// Removes and returns the most recently used object for which `fits` is true, or null.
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

  /// Adds an object. If the list already has `most` objects, the oldest is destroyed.
  void put(std::unique_ptr<T> item, std::size_t most = std::numeric_limits<std::size_t>::max()) {
    std::unique_ptr<T> released;
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(item));
    if (idle_.size() <= most) return;
    released = std::move(idle_.front());
    idle_.erase(idle_.begin());
  }

  void clear() {
    // The objects are destroyed after the unlock, since a destructor may wait for a device.
    std::vector<std::unique_ptr<T>> released;
    const std::lock_guard lock(mutex_);
    released.swap(idle_);
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace sluice::detail
