#include "storage/canaries.hpp"

#include <algorithm>
#include <bit>

#include "base/fail.hpp"
#include "drive/file.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

/// A read of one page sees false zeros about once in a thousand times, even while another program
/// truncates continuously. So a zero that this many reads confirm is real file content.
constexpr unsigned confirming_reads = 4;

/// The limit is generous, because an ordinary write in place can also turn a zero into another
/// value.
constexpr unsigned most_page_readings = 256;

/// Rereads `read`, which is within one page of `file`, until its zeros are confirmed. Returns false
/// if they never are.
bool fix_page(File& file, const Command& read, Device copier) {
  std::vector<std::byte> taken(read.size);
  copy_and_wait(copier, taken.data(), read.memory, read.size);
  const auto confirms = [](std::byte was, std::byte is) {
    return was != std::byte{0} || is == std::byte{0};
  };
  std::vector<std::byte> again(read.size);
  bool is_replaced = false;
  for (unsigned readings = 0, confirmations = 0;
       confirmations < confirming_reads && std::ranges::count(taken, std::byte{0}) > 0;) {
    if (++readings > most_page_readings) return false;
    file.move({Direction::read, again.data(), read.size, read.offset});
    ++confirmations;
    if (std::ranges::equal(taken, again, confirms)) continue;
    taken.swap(again);
    is_replaced = true;
    confirmations = 0;
  }
  if (is_replaced) copy_and_wait(copier, read.memory, taken.data(), read.size);
  return true;
}

}  // namespace

void fail_changing(const Volume& volume) {
  fail(ErrorKind::io, "{} kept being truncated or rewritten while it was being read",
       volume.name());
}

Canaries::Canaries(Volume& volume, Extent range, Kind kind) : volume_(volume) {
  for (const Share& share : volume.shares(range)) {
    File* file = share.range.size > 0 ? share.drive->cached_file() : nullptr;
    const std::uint64_t end = share.range.end();
    each_.push_back(file == nullptr        ? nullptr
                    : kind == Kind::shared ? file->canary_for(end)
                                           : std::make_shared<TruncationCanary>(*file, end));
  }
}

const File* Canaries::truncated_file() const {
  for (const auto& canary : each_) {
    if (canary && !canary->is_alive()) return &canary->file();
  }
  return nullptr;
}

bool Canaries::watches(Extent range) const {
  for (std::size_t index = 0; index < each_.size(); ++index) {
    if (each_[index] &&
        volume_.layout().on_drive(range, index).end() > each_[index]->watched_bytes())
      return false;
  }
  return true;
}

std::uint64_t Canaries::watched_before(std::uint64_t end) const {
  std::uint64_t watched = 0;
  for (std::uint64_t step = std::bit_floor(end); step > 0; step /= 2) {
    if (watched + step <= end && watches({0, watched + step})) watched += step;
  }
  return watched;
}

void Canaries::fix_false_zeros(Command read, Device copier) const {
  while (read.size > 0) {
    const Share share = volume_.first_share({read.offset, read.size});
    Command rest = share.take_from(read);
    const auto& canary = each_[share.index];
    if (!canary || share.range.end() <= canary->watched_bytes()) continue;
    rest.advance(std::max(canary->watched_bytes(), rest.offset) - rest.offset);
    while (rest.size > 0) {
      Command page = rest;
      page.size = std::min(rest.size, page_size() - rest.offset % page_size());
      if (!fix_page(canary->file(), page, copier)) fail_changing(volume_);
      rest.advance(page.size);
    }
  }
}

}  // namespace sluice::detail
