#include <sluice/finalizable.hpp>

#include <utility>
#include <vector>

#include <sluice/request.hpp>

#include "base/process.hpp"

namespace sluice::detail {
namespace {

/// Guarded by `lock_against_fork`. The list is never destroyed, since a static object's destructor
/// may finalize Kokkos.
std::vector<std::weak_ptr<Finalizable>>* finalizables = nullptr;

}  // namespace

bool Finalizable::enlist(const std::shared_ptr<Finalizable>& held) {
  const auto lock = lock_against_fork();
  const bool is_first = finalizables == nullptr;
  if (is_first) finalizables = new std::vector<std::weak_ptr<Finalizable>>;
  // Prune only when the vector is full, which keeps the amortized cost per request constant.
  if (finalizables->size() == finalizables->capacity()) {
    std::erase_if(*finalizables, [](const auto& weak) { return weak.expired(); });
    finalizables->reserve(2 * finalizables->size());
  }
  finalizables->push_back(held);
  return is_first;
}

void Finalizable::end_all() {
  drain_requests();
  auto lock = lock_against_fork();
  const auto all = std::exchange(*finalizables, {});
  lock.unlock();
  for (const auto& weak : all) {
    if (const auto held = weak.lock()) held->end();
  }
}

}  // namespace sluice::detail
