#include "writers/added_views.hpp"

#include <sluice/buffer.hpp>

#include "arrays/view_matching.hpp"
#include "base/process.hpp"
#include "writers/array_settings.hpp"
#include "writers/local_part.hpp"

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
  const auto* placement = std::get_if<Placement>(&view.distribution);
  const bool fits = placement != nullptr && placement->start.size() <= max_rank;
  return fits ? padded(placement->start, 0) : Index{};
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
  // The count can go negative in a forked child, which does not inherit its parent's claims.
  if (--counts[allocation_] <= 0) counts.erase(allocation_);
}

int AllocationClaim::count() const {
  auto& [mutex, counts] = process_wide<Claims>();
  const std::lock_guard lock(mutex);
  return counts.contains(allocation_) ? counts.at(allocation_) : 1;
}

AddedArray adopt(NamedSpan& view, std::optional<Format> format) {
  const ValueType type = view.memory.type();
  view.settings = std::make_shared<ArraySettings>(ArraySettings{view.name, {type, type}, format});
  if (const std::span spans = view.spans(); !spans.empty()) {
    const bool has_block_axis = std::holds_alternative<BlockList>(view.distribution);
    view.settings->rank = spans.front().layout().rank + (has_block_axis ? 1 : 0);
  }
  if (!view.owner) {
    auto buffers = std::make_shared<std::vector<std::shared_ptr<const void>>>();
    for (const ConstArraySpan& one : view.spans())
      buffers->push_back(buffer_around({one.data(), one.layout().reach(), one.space()}));
    view.owner = std::move(buffers);
  }
  return AddedArray(view.settings);
}

void require_uniform_blocks(const NamedSpan& view, const BlockList& blocks) {
  if (blocks.spans.size() != blocks.numbers.size()) {
    fail(ErrorKind::invalid_argument, "{} has {} blocks, but {} block numbers",
         in_quotes(view.name), blocks.spans.size(), blocks.numbers.size());
  }
  for (auto number = blocks.numbers.begin(); const ConstArraySpan& block : blocks.spans) {
    const ConstArraySpan& first = blocks.spans.front();
    if (block.type() != view.memory.type() || block.layout().rank != first.layout().rank ||
        block.layout().extents != first.layout().extents) {
      fail(ErrorKind::invalid_argument,
           "the blocks of {} are {} of the shape {}, but block {} is {} of {}",
           in_quotes(view.name), to_string(view.memory.type()), shape_text(first.shape()), *number,
           to_string(block.type()), shape_text(block.shape()));
    }
    if (const auto given = static_cast<std::int64_t>(*number++); given < 0)
      fail(ErrorKind::invalid_argument, "{} has the block number {}", in_quotes(view.name), given);
    require_at_most("the rank of a block", block.layout().rank, max_rank - 1);
  }
}

void require_rows(const NamedSpan& view) {
  if (view.memory.layout().rank > 0) return;
  fail(ErrorKind::invalid_argument, "{} has no axis along which it could be concatenated",
       in_quotes(view.name));
}

void DistinctViews::add(const NamedSpan& view) {
  if (view.spans().size() > by_address_.size())
    by_address_.reserve(by_address_.size() + view.spans().size());
  for (const ConstArraySpan& memory : view.spans()) {
    if (memory.bytes() == 0) continue;
    for (auto [one, end] = by_address_.equal_range(memory.data()); one != end; ++one) {
      const auto [other, earlier] = one->second;
      if (is_slice_of(memory, *earlier) || is_slice_of(*earlier, memory)) continue;
      const std::string& name = other->name;
      std::erase_if(by_address_, [&](const auto& entry) { return entry.second.first == &view; });
      fail(ErrorKind::invalid_argument,
           "{} and {} are the same memory, and their values are not taken by add(); give each {} a "
           "View of its own",
           in_quotes(name), name == view.name ? "another of its blocks" : in_quotes(view.name),
           name == view.name ? "block" : "array");
    }
    by_address_.emplace(memory.data(), std::pair(&view, &memory));
  }
}

void RegisteredViews::add(NamedSpan view) {
  require_writable(Format::hdf5, view.name, names_);
  const std::string name = view.name;
  if (untried_.contains(name)) {
    const NamedSpan& earlier = views_.at(name);
    if (start_of(earlier) != start_of(view) && earlier.memory.bytes() > 0 &&
        earlier.memory.data() != view.memory.data() && !is_abandoned(earlier)) {
      fail(ErrorKind::invalid_argument,
           "{} has another box already, which nothing has saved or restored; a rank has one box of "
           "an array, so use add_blocks, or give each box a name of its own",
           in_quotes(name));
    }
  }
  views_.insert_or_assign(name, std::move(view));
  names_.insert(name);
  untried_.insert(name);
}

bool RegisteredViews::remove(const std::string& name) {
  names_.erase(name);
  untried_.erase(name);
  return views_.erase(name) > 0;
}

std::vector<const NamedSpan*> RegisteredViews::take_for(NamedSpan::Use use) {
  note_tried();
  DistinctViews distinct;
  std::vector<const NamedSpan*> all;
  for (auto& [name, view] : views_) {
    if (is_abandoned(view)) {
      fail(
          ErrorKind::invalid_argument,
          "the program no longer holds the View that it added as {}, as after Kokkos::resize; add "
          "the current one again, remove the name, or hand the only View of it over with std::move",
          in_quotes(name));
    }
    // An unallocated View with a `Placement` is allowed, since the other ranks' boxes reveal a
    // missing one.
    if (view.is_unallocated && distribution_kind(view) != DistributionKind::placed) {
      fail(
          ErrorKind::invalid_argument,
          "the program had not allocated the View that it added as {}, so what it has now would be "
          "left out; add it after its allocation, with the extent 0 if it has no rows",
          in_quotes(name));
    }
    if (use == NamedSpan::Use::restore && view.is_read_only) {
      fail(ErrorKind::invalid_argument,
           "{} is a const View, which can be saved but not restored; add one that is not const, or "
           "add it after the restore",
           in_quotes(name));
    }
    if (view.on_use) view.on_use(view, use);
    distinct.add(view);
    all.push_back(&view);
  }
  return all;
}

void RegisteredViews::note_restored() {
  for (auto& [name, view] : views_) {
    if (view.on_use) view.on_use(view, NamedSpan::Use::restored);
  }
}

}  // namespace sluice::detail
