#include "arrays/stored_checksums.hpp"

namespace sluice::detail {

StoredChecksums::StoredChecksums(std::span<BoxPlan* const> plans) {
  for (const BoxPlan* plan : plans) {
    if (!plan->blocks || plan->source == nullptr) continue;
    const IndexBox hull = plan->hull_of(plan->grain());
    Index last{};
    for (unsigned axis = 0; axis < max_rank; ++axis) last[axis] = hull.end(axis) - 1;
    const std::uint64_t first = plan->blocks->number_at(hull.start);
    const Extent range =
        plan->stored.checksums->range_of({first, plan->blocks->number_at(last) + 1 - first});
    for (std::uint64_t number = range.offset / window_bytes; number * window_bytes < range.end();
         ++number) {
      Window& window = windows_[{plan->source->file.get(), number}];
      window.start = std::min(window.start, std::max(range.offset, number * window_bytes));
      window.end = std::max(window.end, std::min(range.end(), (number + 1) * window_bytes));
    }
  }
}

void StoredChecksums::read_ahead() const {
  for (const auto& [key, window] : windows_)
    key.first->storage().state()->file->read_ahead({window.start, window.end - window.start});
}

std::vector<std::uint64_t> StoredChecksums::of(const BoxPlan& plan, Extent numbers) {
  const OpenFile& file = *plan.source->file;
  const Extent range = plan.stored.checksums->range_of(numbers);
  std::string stored;
  while (stored.size() < range.size) {
    const Extent rest = range.after(stored.size());
    Window& window = windows_.at({&file, rest.offset / window_bytes});
    const std::lock_guard lock(window.mutex);
    if (window.bytes.empty())
      window.bytes = file.read_values({window.start, window.end - window.start}, "a checksum");
    stored.append(window.bytes, rest.offset - window.start, rest.size);
  }
  return plan.stored.checksums->decode(stored);
}

}  // namespace sluice::detail
