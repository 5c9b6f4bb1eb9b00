#include "arrays/added_views.hpp"

#include "arrays/fit.hpp"
#include "base/process.hpp"

namespace sluice::detail {
namespace {

/// Whether `part` has only some of the axes of `whole`, as a plane of a volume does.
bool is_slice_of(const ConstArraySpan& part, const ConstArraySpan& whole) {
  if (part.type() != whole.type() || part.layout().rank >= whole.layout().rank) return false;
  const auto strides = std::span(whole.layout().strides).last(whole.layout().rank);
  return std::ranges::all_of(
             std::span(part.layout().strides).last(part.layout().rank),
             [&](std::size_t one) { return std::ranges::count(strides, one) > 0; }) &&
         part.bytes() < whole.bytes();
}

bool is_abandoned(const NamedSpan& view) { return view.is_abandoned && view.is_abandoned(); }

Index start_of(const NamedSpan& view) {
  const bool fits = view.placement && view.placement->start.size() <= max_rank;
  return fits ? padded(view.placement->start, 0) : Index{};
}

struct Claims {
  std::mutex mutex;
  std::map<const void*, int> counts;
};

}  // namespace

AllocationClaim::AllocationClaim(const void* allocation) : allocation_(allocation) {
  auto& [mutex, counts] = process_wide<Claims>();
  const std::lock_guard lock(mutex);
  ++counts[allocation_];
}

AllocationClaim::~AllocationClaim() {
  auto& [mutex, counts] = process_wide<Claims>();
  const std::lock_guard lock(mutex);
  // A forked child has none of its parent's.
  if (--counts[allocation_] <= 0) counts.erase(allocation_);
}

int AllocationClaim::count() const {
  auto& [mutex, counts] = process_wide<Claims>();
  const std::lock_guard lock(mutex);
  return counts.contains(allocation_) ? counts.at(allocation_) : 1;
}

ArrayHeading whole_array_of(const NamedSpan& view) {
  ArrayHeading whole = heading_of(view.name, view.memory);
  if (view.placement) whole.shape = view.placement->shape;
  return whole;
}

void DistinctViews::add(const NamedSpan& view) {
  const ConstArraySpan& memory = view.memory;
  if (memory.bytes() == 0) return;
  for (auto [one, end] = by_address_.equal_range(memory.data()); one != end; ++one) {
    const auto& [name, earlier] = one->second;
    if (is_slice_of(memory, earlier) || is_slice_of(earlier, memory)) continue;
    fail(ErrorKind::invalid_argument,
         "{} and {} are the same memory, and their values are not taken by add(); give each array "
         "a View of its own",
         in_quotes(name), in_quotes(view.name));
  }
  by_address_.emplace(memory.data(), std::pair(view.name, memory));
}

void CheckpointViews::add(NamedSpan view) {
  require_writable(Format::hdf5, whole_array_of(view), numbers_);
  const auto [place, is_new] = numbers_.try_emplace(view.name, views_.size());
  if (is_new) {
    views_.push_back(std::move(view));
    is_tried_.push_back(false);
    return;
  }
  NamedSpan& earlier = views_[place->second];
  const ConstArraySpan& values = earlier.memory;
  if (!is_tried_[place->second] && start_of(earlier) != start_of(view) && values.bytes() > 0 &&
      values.data() != view.memory.data() && !is_abandoned(earlier)) {
    fail(ErrorKind::invalid_argument,
         "{} has another box already, which nothing has saved or restored; a rank has one box of "
         "an array, so give each box a name of its own",
         in_quotes(view.name));
  }
  earlier = std::move(view);
  is_tried_[place->second] = false;
}

void CheckpointViews::remove(const std::string& name) {
  const auto removed = numbers_.extract(name);
  if (!removed)
    fail(ErrorKind::invalid_argument, "the checkpoint has no array {}", in_quotes(name));
  const auto place = static_cast<std::ptrdiff_t>(removed.mapped());
  views_.erase(views_.begin() + place);
  is_tried_.erase(is_tried_.begin() + place);
  for (auto& [other, number] : numbers_) number -= number > removed.mapped() ? 1 : 0;
}

std::span<const NamedSpan> CheckpointViews::take_for_use() {
  is_tried_.assign(views_.size(), true);
  DistinctViews distinct;
  for (const NamedSpan& view : views_) {
    if (is_abandoned(view)) {
      fail(ErrorKind::invalid_argument,
           "the program no longer holds the View that it added as {}, as after Kokkos::resize, or "
           "had not allocated it; add the current one again, remove the name, or hand the only "
           "View of it over with std::move",
           in_quotes(view.name));
    }
    distinct.add(view);
  }
  return views_;
}

}  // namespace sluice::detail
