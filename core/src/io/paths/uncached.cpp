#include "io/paths/uncached.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

/// Below this, the kernel's read-ahead and write-back keep a drive busier than one request can.
constexpr std::size_t smallest_worth_bypassing = 4 * mib;

bool wants_uncached(const Transfer& transfer) {
  File* file = transfer.storage.file;
  if (file == nullptr || transfer.options.page_cache == PageCache::bypass) return true;
  if (transfer.options.page_cache == PageCache::use) return false;
  if (transfer.whole.size < smallest_worth_bypassing) return false;
  if (transfer.reads()) return file->is_mostly_uncached(transfer.range());
  // These bytes are bound for the drive anyway: at commit(), or when the device is closed.
  return (transfer.storage.mode == Mode::replace || file->is_block_device()) &&
         !would_leave_a_mapping_stale(transfer);
}

}  // namespace

bool would_leave_a_mapping_stale(const Transfer& transfer) {
  return !transfer.reads() && transfer.storage.mappings.find([](const auto&) { return true; });
}

void require_uncached(const Transfer& transfer) {
  if (would_leave_a_mapping_stale(transfer)) {
    fail(ErrorKind::unavailable,
         "a write past the page cache would leave the Registration of {} with stale bytes",
         transfer.target().name());
  }
  (void)transfer.target().open_queue(1, nullptr);
}

std::optional<Receipt> run_uncached_if_wanted(const Transfer& transfer,
                                              Receipt (*uncached)(const Transfer&)) {
  if (!wants_uncached(transfer)) return std::nullopt;
  if (transfer.storage.file == nullptr || transfer.options.page_cache == PageCache::bypass) {
    return uncached(transfer);
  }
  std::optional<Receipt> receipt;
  (void)unavailable_reason([&] { receipt = uncached(transfer); });
  return receipt;
}

BlockSplit::BlockSplit(const Transfer& transfer)
    : alignment(transfer.target().queue_alignment(transfer.whole.direction)) {
  const Extent range = transfer.range();
  const std::uint64_t head =
      std::min(range.size, round_up(range.offset, alignment.block) - range.offset);
  body = {head, round_down(range.size - head, alignment.block)};
  edges = {Extent{0, head}, Extent{body.end(), range.size - body.end()}};
}

}  // namespace sluice::detail
