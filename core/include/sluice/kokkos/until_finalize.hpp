#pragma once

// A View that is released after Kokkos::finalize aborts the program, and so does a fence. So what
// Sluice holds of Kokkos ends at finalize, even if the request or the reader lives on.

#include <Kokkos_Core.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <sluice/request.hpp>

namespace sluice::detail {

class Finalizable {
 public:
  virtual ~Finalizable() = default;
  virtual void end() = 0;

  static void enlist(const std::shared_ptr<Finalizable>& held) {
    // Never destroyed, since Kokkos may be finalized by a static object.
    static List& list = *new List;
    const std::lock_guard lock(list.mutex);
    if (!std::exchange(list.is_hooked, true)) Kokkos::push_finalize_hook([] { list.end_all(); });
    // Only when it would have to grow, so that many requests cost no more each than few.
    if (list.all.size() == list.all.capacity()) {
      std::erase_if(list.all, [](const auto& weak) { return weak.expired(); });
      list.all.reserve(2 * list.all.size());
    }
    list.all.push_back(held);
  }

 private:
  struct List {
    void end_all() {
      drain_requests();
      const std::lock_guard lock(mutex);
      for (const auto& weak : std::exchange(all, {})) {
        if (const auto held = weak.lock()) held->end();
      }
    }

    std::mutex mutex;
    std::vector<std::weak_ptr<Finalizable>> all;
    bool is_hooked = false;
  };
};

/// A `Value` that lasts until its last owner goes, or Kokkos is finalized.
template <class Value>
class UntilFinalize : public Finalizable {
 public:
  template <class... Arguments>
  static std::shared_ptr<UntilFinalize> make(Arguments&&... arguments) {
    auto held = std::make_shared<UntilFinalize>();
    held->value.emplace(std::forward<Arguments>(arguments)...);
    enlist(held);
    return held;
  }

  void end() override { value.reset(); }

  std::optional<Value> value;
};

}  // namespace sluice::detail
