#include "plan/segment_list.hpp"

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "base/radix_sort.hpp"
#include "drive/drive.hpp"
#include "plan/transfer.hpp"

namespace sluice::detail {
namespace {

struct Entry {
  Extent extent;
  std::size_t index;
};

/// Returns the non-empty segments, sorted by the start of `extent_of(segment)`.
template <class Given, class ExtentOf>
std::vector<Entry> sorted(Given given, const ExtentOf& extent_of) {
  std::vector<Entry> entries;
  entries.reserve(given.size());
  for (std::size_t index = 0; index < given.size(); ++index) {
    if (given[index].memory.size() > 0) entries.push_back({extent_of(given[index]), index});
  }
  const auto start = [](const Entry& entry) { return entry.extent.offset; };
  if (!std::ranges::is_sorted(entries, {}, start)) radix_sort(entries, start);
  return entries;
}

void require_apart(const std::vector<Entry>& destinations, const char* where) {
  const auto clash =
      std::ranges::adjacent_find(destinations, [](const Entry& low, const Entry& high) {
        return high.extent.offset - low.extent.offset < low.extent.size;
      });
  if (clash == destinations.end()) return;
  const auto [first, second] = std::minmax(clash[0].index, clash[1].index);
  fail(ErrorKind::invalid_argument, "segments {} and {} overlap in {}", first, second, where);
}

/// Validates segments and finds their devices. A query to the runtime takes longer than copying a
/// small segment, so the answer is cached per allocation.
class Locator {
 public:
  Device device_of(ConstSpan memory, std::uint64_t offset, std::size_t index) try {
    require_pointer(memory);
    require_addressable({offset, memory.size()});
    const Extent addresses{address_of(memory.data()), memory.size()};
    auto known = known_.upper_bound(addresses.offset);
    if (known != known_.begin() && (--known)->second.space == memory.space() &&
        Extent{known->first, known->second.size}.contains(addresses)) {
      return known->second.device;
    }
    const Device device = Device::owning(memory);
    if (const Extent around = device.runtime->allocation_around(memory.data()); around.size > 0)
      known_[around.offset] = {around.size, memory.space(), device};
    return device;
  } catch (const Error& error) {
    throw naming_segment(error, index);
  }

 private:
  struct Allocation {
    std::uint64_t size;
    Space space;
    Device device;
  };
  std::map<std::uint64_t, Allocation> known_;
};

}  // namespace

Error naming_segment(const Error& error, std::size_t index) {
  return {error.kind(), fmt::format("segment {}: {}", index, error.what()), error.system_error()};
}

template <class Void>
std::vector<SegmentList> SegmentList::of(Direction direction,
                                         std::span<const BasicSegment<Void>> given) {
  const std::vector<Entry> stored = sorted(given, [](const auto& one) {
    return Extent{one.offset, one.memory.size()};
  });
  std::vector<SegmentList> lists;
  Locator locator;
  for (const Entry& entry : stored) {
    const ConstSegment segment{given[entry.index].memory, given[entry.index].offset};
    const Device device = locator.device_of(segment.memory, segment.offset, entry.index);
    auto list = std::ranges::find_if(lists, [&](const SegmentList& one) {
      return one.space == segment.memory.space() && one.device == device;
    });
    if (list == lists.end()) list = lists.emplace(list);
    list->space = segment.memory.space();
    list->device = device;
    if (lists.size() == 1) list->places_.reserve(stored.size() + 1);
    list->append(segment, entry.index);
  }
  if (direction == Direction::write) {
    require_apart(stored, "the storage");
  } else {
    require_apart(sorted(given,
                         [](const auto& one) {
                           return Extent{address_of(one.memory.data()), one.memory.size()};
                         }),
                  "memory");
  }
  for (SegmentList& list : lists) {
    list.ranges_.push_back({list.size_, 0});
    list.places_.push_back({list.size_, nullptr});
  }
  return lists;
}

template std::vector<SegmentList> SegmentList::of(Direction, std::span<const Segment>);
template std::vector<SegmentList> SegmentList::of(Direction, std::span<const ConstSegment>);

void SegmentList::append(const ConstSegment& segment, std::size_t index) {
  std::byte* memory = writable(segment.memory);
  const Extent range{segment.offset, segment.memory.size()};
  if (ranges_.empty() || range.offset != end_of_previous_) ranges_.push_back({size_, range.offset});
  places_.push_back({size_, memory});
  size_ += range.size;
  end_of_previous_ = range.end();
  if (lowest_ == nullptr || address_of(memory) < address_of(lowest_)) lowest_ = memory;
  highest_ = std::max(highest_, address_of(memory) + range.size);
  if (range.end() > last.end()) std::tie(last, last_index) = std::pair(range, index);
}

Segments SegmentList::segments() const {
  Segments all{size_,
               {{ranges_.front().start, last.end() - ranges_.front().start}},
               {lowest_, highest_ - address_of(lowest_)}};
  if (ranges_.size() > 2) all.ranges.list = ranges_;
  if (places_.size() > 2) all.places.list = places_;
  return all;
}

}  // namespace sluice::detail
