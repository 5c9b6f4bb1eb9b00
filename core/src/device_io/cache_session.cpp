#include "device_io/cache_session.hpp"

#include <algorithm>

#include "base/container.hpp"
#include "base/fail.hpp"

namespace sluice::detail {

CacheSession::CacheSession(Stream stream, int concurrency, CachedRange range,
                           const CacheOptions& options)
    : stream_(stream),
      device_(Device::of(stream)),
      space_(space_with(stream.backend, MemoryKind::device)),
      range_(std::move(range)),
      geometry_(size(), range_.value_bytes, concurrency, usual_cache_bytes(device_), options),
      slots_(allocate(footprint().cache_bytes)),
      table_(allocate(footprint().table_bytes + geometry_.slots * sizeof(std::uint32_t))),
      shared_(allocate(sizeof(CacheState) + geometry_.tallies * sizeof(CacheCounters))) {
  auto* state = reinterpret_cast<CacheState*>(shared_.data());
  auto* entries = reinterpret_cast<std::uint64_t*>(table_.data());
  layout_ = {.table = {entries, reinterpret_cast<std::uint32_t*>(entries + geometry_.lines),
                       &state->hands, geometry_.slots, geometry_.probation_slots},
             .slots = slots_.data(),
             .tallies = reinterpret_cast<CacheCounters*>(state + 1),
             .state = state,
             .offset = range_.bytes.offset,
             .value_count = size(),
             .value_bytes = static_cast<std::uint32_t>(range_.value_bytes),
             .line_shift = geometry_.line_shift,
             .last_tally = geometry_.tallies - 1};
  const CacheState initial{layout_, {}};
  const std::vector<CacheCounters> tallies(geometry_.tallies);
  copy_and_wait(device_, state, &initial, sizeof initial);
  copy_and_wait(device_, layout_.tallies, tallies.data(), tallies.size() * sizeof(CacheCounters));
  open_rings();
  empty();
  for (const Share& share : range_.storage.state()->volume.shares(range_.bytes)) {
    const File* file = share.drive->cached_file();
    if (file != nullptr && share.range.size > 0) validators_.emplace_back(*file);
  }
  // A checksum check covers later reads only if the file is watched from before the check.
  if (range_.checksummed_array) start_watching();
}

void CacheSession::open_rings() {
  auto fresh = std::make_unique<KernelSession>(range_.storage.state(), stream_, slots_, true,
                                               geometry_.rings);
  fresh->skip_final_collect();
  // One copy suffices: the fields of a RingSet that change between kernels concern only writes.
  copy_and_wait(device_, &layout_.state->rings, &fresh->ring_set(), sizeof(RingSet));
  reads_ = std::move(fresh);
}

CacheSession::~CacheSession() {
  try {
    if (!reads_->has_given_up()) collect(KernelSession::Trigger::end);
  } catch (const std::exception& error) {
    print_warning(std::string("a CachedArray that nobody finished failed: ") + error.what());
  }
}

Buffer CacheSession::allocate(std::size_t size) const {
  if (space_ == Space::host) require_room_in_container(size, "a CachedArray");
  const DeviceScope scope(device_);
  return {space_, size};
}

CacheFootprint CacheSession::footprint() const {
  return {geometry_.line_bytes, std::size_t{geometry_.slots} * geometry_.line_bytes,
          geometry_.lines * sizeof(std::uint64_t)};
}

LineRange CacheSession::lines_to_prefetch(std::uint64_t first, std::uint64_t count) const {
  if (first > size() || count > size() - first)
    fail_as({static_cast<std::uint32_t>(KernelStatus::outside_target), first, count});
  if (count == 0) return {};
  const std::uint32_t kept = geometry_.lines <= geometry_.slots
                                 ? geometry_.slots
                                 : geometry_.slots - geometry_.probation_slots;
  const std::uint32_t first_line = layout_.line_of(first);
  return {first_line, std::min(layout_.line_of(first + count - 1) - first_line + 1, kept)};
}

void CacheSession::empty() {
  watch_.reset();
  drop_lines();
}

void CacheSession::drop_lines() {
  const DeviceScope scope(device_);
  CopyStream stream(device_);
  stream.fill(table_.data(), std::byte{0}, table_.size());
  stream.fill(layout_.table.hands, std::byte{0}, sizeof(CacheHands));
  stream.finish();
}

void CacheSession::start_watching() {
  Volume& volume = range_.storage.state()->volume;
  if (range_.file) range_.file->require_unchanged();
  volume.require_inside(Direction::read, range_.bytes);
  // Reopen the rings if the file has shrunk, or they would report a truncation during a kernel.
  if (volume.size() < reads_->ring_set().target_size) open_rings();
  watch_.emplace(volume, range_.bytes);
  revalidate();
}

void CacheSession::revalidate() {
  try {
    watch_->wait_for_timestamp_tick();
    for (CacheValidator& validator : validators_) validator.reset();
    if (range_.file) range_.file->require_unchanged();
    range_.verify_checksums();
  } catch (...) {
    watch_.reset();
    throw;
  }
}

bool CacheSession::may_be_stale() const {
  return !std::ranges::all_of(validators_, &CacheValidator::is_valid);
}

const CacheLayout& CacheSession::begin(const std::function<void()>& fence) {
  if (watch_) {
    // Run the validators first, since their writeback can update a file's timestamp.
    const bool is_in_doubt = may_be_stale();
    const bool has_changed = watch_->has_seen_a_change();
    // If a handle has already been given out, leave the change for `collect` to report.
    if (has_changed && !has_given_handle_) {
      fence();
      empty();
    } else if (is_in_doubt && !has_changed) {
      fence();
      drop_lines();
      revalidate();
    }
  }
  if (!watch_ && !reads_->has_given_up()) start_watching();
  (void)reads_->begin();
  has_given_handle_ = true;
  return layout_;
}

Receipt CacheSession::collect(KernelSession::Trigger trigger) {
  has_given_handle_ = false;
  statistics_ = {};
  CacheStatistics counted = take_statistics();
  const CacheMisuse misuse = take_misuse();
  Receipt receipt;
  try {
    receipt = reads_->collect(trigger);
    const bool was_used = counted.hits + counted.misses + counted.prefetches > 0;
    if (was_used && (!watch_ || watch_->has_seen_a_change())) {
      fail(ErrorKind::io, "{} has changed while kernels read it through a cache",
           range_.storage.name());
    }
    if (was_used && range_.checksummed_array && may_be_stale()) range_.verify_checksums();
  } catch (...) {
    // The lines may hold wrong data, and the lines of failed reads are still claimed.
    empty();
    throw;
  }
  if (misuse.status != 0) fail_as(misuse);
  counted.bytes_read = receipt.bytes();
  statistics_ = counted;
  return receipt;
}

CacheStatistics CacheSession::take_statistics() {
  std::vector<CacheCounters> tallies(geometry_.tallies);
  copy_and_wait(device_, tallies.data(), layout_.tallies, tallies.size() * sizeof(CacheCounters));
  const auto growth = [&](std::uint64_t CacheCounters::*count) {
    std::uint64_t sum = 0;
    for (const CacheCounters& tally : tallies) sum += tally.*count;
    return sum - std::exchange(counted_.*count, sum);
  };
  const std::uint64_t misses = growth(&CacheCounters::misses);
  return {.hits = growth(&CacheCounters::lookups) - misses,
          .misses = misses,
          .prefetches = growth(&CacheCounters::prefetches),
          .evictions = growth(&CacheCounters::evictions),
          .bytes_used = growth(&CacheCounters::bytes_used)};
}

CacheMisuse CacheSession::take_misuse() const {
  CacheMisuse misuse;
  copy_and_wait(device_, &misuse, &layout_.state->misuse, sizeof misuse);
  if (const CacheMisuse none; misuse.status != 0)
    copy_and_wait(device_, &layout_.state->misuse, &none, sizeof none);
  return misuse;
}

void CacheSession::fail_as(const CacheMisuse& misuse) const {
  if (static_cast<KernelStatus>(misuse.status) == KernelStatus::outside_memory) {
    fail(ErrorKind::invalid_argument,
         "a kernel copied from {} into a View that has gaps, is not row-major, or is null",
         range_.title);
  }
  // Print the index as signed, since a negative index has been converted to a huge unsigned value.
  const auto first = static_cast<std::int64_t>(misuse.first);
  fail(ErrorKind::out_of_range, "{} has {} values, and so {}", range_.title, size(),
       misuse.count == 1 ? fmt::format("no index {}", first)
                         : fmt::format("not {} from index {} on", misuse.count, first));
}

CacheService::CacheService(Stream stream, int concurrency, const Storage& storage,
                           std::uint64_t offset, std::uint64_t count, std::size_t value_bytes,
                           const CacheOptions& options)
    : session_(translate_exceptions([&] {
        return make_for_this_process<CacheSession>(
            stream, concurrency, CachedRange(storage, offset, count, value_bytes), options);
      })) {}

CacheService::CacheService(Stream stream, int concurrency, const StoredArray& array, ValueType type,
                           const CacheOptions& options)
    : session_(translate_exceptions([&] {
        return make_for_this_process<CacheSession>(stream, concurrency, CachedRange(array, type),
                                                   options);
      })) {}

CacheService::~CacheService() = default;

std::uint64_t CacheService::size() const { return session_->size(); }
CacheFootprint CacheService::footprint() const { return session_->footprint(); }
CacheStatistics CacheService::statistics() const { return session_->statistics(); }

LineRange CacheService::lines_to_prefetch(std::uint64_t first, std::uint64_t count) const {
  return session_->lines_to_prefetch(first, count);
}

const CacheLayout& CacheService::layout(const std::function<void()>& fence) {
  session_->require_own();
  return *translate_exceptions([&] { return &session_->begin(fence); });
}

Receipt CacheService::collect() {
  session_->require_own();
  return translate_exceptions([&] { return session_->collect(); });
}

}  // namespace sluice::detail
