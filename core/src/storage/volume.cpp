#include "storage/volume.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <exception>
#include <numeric>
#include <set>

#include "base/fail.hpp"
#include "base/workers.hpp"
#include "drive/nvme_drive.hpp"

namespace sluice::detail {
namespace {

std::string joined_name(const Drives& drives) {
  if (drives.size() == 1) return drives.front()->name();
  std::vector<std::string> names;
  for (const auto& drive : drives) names.push_back(drive->name());
  return fmt::format("striped({})", fmt::join(names, ", "));
}

DriveTraits common_traits(const Drives& drives) {
  if (drives.size() == 1) return drives.front()->traits();
  DriveTraits all{.served_by_cpu = true, .is_file = true, .grows = true, .may_be_mapped = true};
  for (const auto& drive : drives) {
    all.served_by_cpu &= drive->traits().served_by_cpu;
    all.needs_mapping |= drive->traits().needs_mapping;
    all.is_file &= drive->traits().is_file;
    all.grows &= drive->traits().grows;
    all.may_be_mapped &= drive->traits().may_be_mapped;
  }
  all.width = static_cast<unsigned>(drives.size());
  return all;
}

const nvme::Controller* controller_of(const Drive& drive) {
  const auto* space = dynamic_cast<const NvmeDrive*>(&drive);
  return space != nullptr ? &space->controller() : nullptr;
}

/// Throws if two members are the same file, since their stripes would overwrite each other. Also
/// throws for two namespaces of one controller, which gain nothing and could deadlock on its
/// queues.
void require_apart(Drive& one, Drive& other) {
  const File* first = one.cached_file();
  const File* second = other.cached_file();
  if (first != nullptr && second != nullptr && first->is_same_as(*second))
    fail(ErrorKind::invalid_argument, "{} and {} are the same file", one.name(), other.name());
  if (controller_of(one) != nullptr && controller_of(one) == controller_of(other)) {
    fail(ErrorKind::invalid_argument, "{} and {} are on one controller; stripe over several",
         one.name(), other.name());
  }
}

}  // namespace

File* labelled_file(Drive& drive) {
  File* file = drive.cached_file();
  return file != nullptr && !file->is_block_device() ? file : nullptr;
}

Volume::Volume(Drives drives, const Layout& layout, Labels labels)
    : drives_(std::move(drives)),
      layout_(layout),
      sole_(layout.is_plain() ? drives_.front().get() : nullptr),
      name_(joined_name(drives_)),
      traits_(common_traits(drives_)),
      opening_order_(drives_.size()) {
  if (drives_.size() == 1) return;
  // Each stripe needs a mapping of its own, which costs more than it saves if stripes are small.
  traits_.may_be_mapped &= layout.stripe >= mib && layout.has_stripes_of(page_size());
  for (std::size_t index = 0; index < drives_.size(); ++index) {
    for (std::size_t earlier = 0; earlier < index; ++earlier)
      require_apart(*drives_[earlier], *drives_[index]);
    const auto* space = dynamic_cast<const NvmeDrive*>(drives_[index].get());
    if (space != nullptr && !layout.has_stripes_of(space->block_size())) {
      fail(ErrorKind::invalid_argument, "a stripe of {} bytes would cut the {}-byte blocks of {}",
           layout.stripe, space->block_size(), space->name());
    }
  }
  std::iota(opening_order_.begin(), opening_order_.end(), 0);
  std::ranges::sort(opening_order_, std::less<>(),
                    [&](std::size_t index) { return controller_of(*drives_[index]); });
  if (labels == Labels::checked) read_labels();
}

Volume::~Volume() {
  try {
    if (labels_ && opener_.is_this_process())
      labels_->record(known_size_, SetLabels::Trigger::sync_or_close);
  } catch (const std::exception&) {
    // The labels then keep a smaller size, which is still correct.
  }
}

void Volume::read_labels() {
  // Without labels, the longest member shows the size that the set has reached. Measure the members
  // before reading the labels, since another process writes labels before it writes past a gap.
  std::uint64_t reach = 0;
  std::set<std::uint64_t> lengths;
  std::vector<File*> files;
  for (std::size_t index = 0; index < drives_.size(); ++index) {
    files.push_back(labelled_file(*drives_[index]));
    const std::uint64_t held = *lengths.insert(drives_[index]->size()).first;
    if (held > 0) reach = std::max(reach, layout_.end_with(held - 1, index) + 1);
  }
  // If all members have the same length, they were preallocated, and none has been truncated.
  if (lengths.size() == 1) reach = 0;
  const auto recorded = labels_.emplace(std::move(files), layout_.stripe).recorded_size();
  known_size_ = recorded.value_or(traits_.grows ? reach : 0);
}

std::vector<Share> Volume::shares(Extent range) const {
  std::vector<Share> all;
  for (std::size_t index = 0; index < drives_.size(); ++index)
    all.push_back({drives_[index].get(), index, layout_.on_drive(range, index)});
  return all;
}

Volume::End Volume::first_gap(Sizes sizes) const {
  End end{Layout::endless, drives_.front().get()};
  for (std::size_t index = 0; index < drives_.size(); ++index) {
    Drive& drive = *drives_[index];
    const std::uint64_t offset =
        layout_.end_with(sizes == Sizes::fresh ? drive.size() : drive.last_seen_size(), index);
    if (offset < end.offset) end = {offset, &drive};
  }
  return end;
}

std::uint64_t Volume::size() {
  const std::uint64_t size = first_gap().offset;
  if (drives_.size() == 1) return size;
  if (labels_ && size > 0) labels_->notice_bytes();
  std::uint64_t known = known_size_;
  while (known < size && !known_size_.compare_exchange_weak(known, size)) {
  }
  return size;
}

void Volume::require_inside(Direction direction, Extent range) {
  require_addressable(range);
  const std::uint64_t held = size();
  if (range.end() <= held || (direction == Direction::write && traits_.grows)) return;
  fail_outside(
      name_, held, direction, range,
      drives_.size() > 1 ? fmt::format(", since {} ends there", first_gap().drive->name()) : "");
}

void Volume::before_write(Extent range) {
  if (sole_ != nullptr) return sole_->before_write(range);
  // A write past a gap fills the gap with zeros, which is correct only if the gap never held data.
  const std::uint64_t needed = std::min(range.offset, known_size_.load());
  if (traits_.grows && last_seen_size() < needed) {
    if (const End end = first_gap(); end.offset < needed) {
      fail(
          ErrorKind::io,
          "{} has been cut, so {} lacks bytes from offset {} on, and a write at {} would turn them "
          "into zeros; restore that member, or write them again first",
          end.drive->name(), name(), end.offset, range.offset);
    }
  }
  for (const Share& share : shares({0, range.end()})) share.drive->before_write(share.range);
  if (labels_) labels_->put_on_members();
}

void Volume::after_write(Extent range) {
  if (drives_.size() == 1 || !traits_.grows) return;
  for (const Share& share : shares({0, range.offset}))
    share.drive->cached_file()->extend_to(share.range.end());
  if (range.end() > known_size_) (void)size();
  if (labels_) labels_->record(known_size_, SetLabels::Trigger::growth);
}

void Volume::sync() {
  // Take the size first: bytes that are appended during the sync may not be durable.
  const std::uint64_t size = known_size_;
  // Sync the drives in parallel. Every drive is synced, even if another drive fails.
  std::vector<std::exception_ptr> failures(drives_.size());
  Pieces indices(drives_.size(), 1);
  for_each_piece(indices, {traits_.width, any_node}, [&](Extent index) {
    try {
      drives_[index.offset]->sync();
    } catch (const Error&) {
      failures[index.offset] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  if (labels_) labels_->record(size, SetLabels::Trigger::sync_or_close);
}

void Volume::move(Command command) const {
  while (command.size > 0) {
    const Share share = first_share({command.offset, command.size});
    share.drive->move(share.take_from(command));
  }
}

Receipt Volume::receipt(Direction direction, Extent range, IoMode mode,
                        const PreparedBuffer* buffer) const {
  if (sole_ != nullptr) return sole_->receipt(direction, range, mode, buffer);
  Receipt sum;
  for (std::size_t index = 0; index < drives_.size(); ++index) {
    sum += drives_[index]->receipt(direction, layout_.on_drive(range, index), mode,
                                   part_of(buffer, index));
  }
  return sum;
}

bool Volume::has_one_route(IoMode mode) const {
  return drives_.size() == 1 ? drives_.front()->has_one_route(mode)
                             : mode == IoMode::blocking && traits_.is_file;
}

}  // namespace sluice::detail
