#include "suites/workspace.hpp"

#include <algorithm>

namespace sluice::bench {

std::shared_ptr<Buffer> Workspace::buffer(Space space, std::size_t size) {
  const auto fitting = std::find_if(recent_.begin(), recent_.end(), [&](const auto& kept) {
    return kept.use_count() == 1 && kept->space() == space && kept->size() >= size;
  });
  if (fitting != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, fitting);
    return recent_.front();
  }
  // No row needs more than two.
  if (recent_.size() > 1) recent_.pop_back();
  return recent_.emplace_front(std::make_shared<Buffer>(space, size));
}

Inspector& Workspace::inspector(Space space) {
  return inspectors_.try_emplace(space, space).first->second;
}

}  // namespace sluice::bench
