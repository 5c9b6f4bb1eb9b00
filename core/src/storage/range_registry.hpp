#pragma once

#include <atomic>
#include <bit>
#include <map>
#include <memory>
#include <mutex>

#include "base/sizes.hpp"

namespace sluice::detail {

/// The registered mappings or buffers of one storage, indexed by the range that each covers. A
/// request that finds an item shares its ownership until the request ends.
template <class Item>
class RangeRegistry {
  using ByStart = std::multimap<std::uint64_t, std::shared_ptr<const Item>>;

 public:
  /// Makes `item` visible to requests for the lifetime of the entry. Its range must not be empty.
  class Entry {
   public:
    Entry(RangeRegistry& registry, const std::shared_ptr<const Item>& item)
        : registry_(registry), size_class_(std::bit_floor(item->extent.size)) {
      const std::lock_guard lock(registry.mutex_);
      place_ = registry.by_size_[size_class_].emplace(item->extent.offset, item);
      ++registry.count_;
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() {
      // The item is released after the unlock, since unpinning may wait for a device.
      const std::shared_ptr<const Item> released = place_->second;
      const std::lock_guard lock(registry_.mutex_);
      registry_.by_size_.at(size_class_).erase(place_);
      --registry_.count_;
    }

   private:
    RangeRegistry& registry_;
    std::uint64_t size_class_;
    typename ByStart::iterator place_;
  };

  [[nodiscard]] bool is_empty() const { return count_ == 0; }

  /// Returns an item that contains `range` and satisfies the predicate, or null.
  template <class Predicate>
  std::shared_ptr<const Item> find(Extent range, const Predicate& matches) const {
    // Fast path, so that small requests avoid a lock that all threads would share.
    if (is_empty()) return nullptr;
    const std::lock_guard lock(mutex_);
    for (auto group = by_size_.lower_bound(std::bit_floor(range.size)); group != by_size_.end();
         ++group) {
      const auto& [size_class, by_start] = *group;
      // An item is shorter than twice its size class, so the search stops at items that start too
      // early to contain the range.
      for (auto candidate = std::make_reverse_iterator(by_start.upper_bound(range.offset));
           candidate != by_start.rend() && (range.end() - candidate->first) / 2 < size_class;
           ++candidate) {
        if (candidate->second->extent.contains(range) && matches(*candidate->second))
          return candidate->second;
      }
    }
    return nullptr;
  }

  /// Returns an item that is more than half as large as the largest item, or null.
  [[nodiscard]] std::shared_ptr<const Item> find_large() const {
    const std::lock_guard lock(mutex_);
    for (auto group = by_size_.rbegin(); group != by_size_.rend(); ++group) {
      if (!group->second.empty()) return group->second.begin()->second;
    }
    return nullptr;
  }

 private:
  std::atomic<std::size_t> count_ = 0;
  mutable std::mutex mutex_;
  /// The items by size class, which is the size rounded down to a power of two.
  std::map<std::uint64_t, ByStart> by_size_;
};

}  // namespace sluice::detail
