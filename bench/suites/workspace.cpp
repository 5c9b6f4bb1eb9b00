#include "suites/workspace.hpp"

#include <algorithm>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "memory/runtime.hpp"

namespace sluice::bench {

std::shared_ptr<Buffer> Workspace::buffer(Space space, std::size_t size) {
  const auto fitting = std::find_if(recent_.begin(), recent_.end(), [&](const auto& kept) {
    return kept.use_count() == 1 && kept->space() == space && kept->size() >= size;
  });
  if (fitting != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, fitting);
    return recent_.front();
  }
  // No row needs more than two buffers.
  if (recent_.size() > 1) recent_.pop_back();
  make_room_in_container(space, size);
  return recent_.emplace_front(std::make_shared<Buffer>(space, size));
}

void Workspace::make_room_in_container(Space space, std::size_t size) {
  const auto& limit = detail::container_limits().memory_bytes;
  if (!limit || detail::kind_of(space) == detail::MemoryKind::device) return;
  std::erase_if(recent_, [](const auto& kept) { return kept.use_count() == 1; });
  // The other half is for the file's pages, staging memory and the program itself.
  if (size <= *limit / 2) return;
  detail::fail(ErrorKind::unavailable,
               "a buffer of {} bytes is over half of the control group's memory limit of {}; lower "
               "--size",
               size, *limit);
}

Inspector& Workspace::inspector(Space space) {
  return inspectors_.try_emplace(space, space).first->second;
}

}  // namespace sluice::bench
