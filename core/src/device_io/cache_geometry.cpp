#include "device_io/cache_geometry.hpp"

#include <algorithm>
#include <bit>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "base/sizes.hpp"
#include "nvme/controller.hpp"

namespace sluice::detail {
namespace {

constexpr std::size_t usual_line_bytes = 4 * kib;
/// A slot identifies its line by a 32-bit number that starts at 1.
constexpr std::uint64_t most_lines = 0xffffffff;
/// With one ring per this many cache bytes, a ring's commands and counters take under 2 % of the
/// cache.
constexpr std::size_t cache_bytes_for_a_ring = 128 * kib;
/// One command per thread of a warp. A wider wavefront seldom has more misses than this.
constexpr unsigned commands_of_a_round = 32;
/// The limit on the bounce buffers of all rings. A group holds its ring for about 30 microseconds,
/// usually for only a few lines, so saturating PCIe takes many small rings.
constexpr std::size_t most_bounce_bytes = 64 * mib;
constexpr unsigned most_tallies = 1024;

std::uint32_t shift_of_lines(std::size_t value_bytes, std::size_t line_bytes) {
  if (line_bytes < min_line_bytes || line_bytes > max_line_bytes) {
    fail(ErrorKind::invalid_argument, "line_bytes is {}, but must lie between {} and {}",
         line_bytes, min_line_bytes, max_line_bytes);
  }
  if (value_bytes > line_bytes) {
    fail(ErrorKind::invalid_argument, "a value of {} bytes does not fit a line of {}", value_bytes,
         line_bytes);
  }
  return static_cast<std::uint32_t>(std::bit_width(line_bytes / value_bytes)) - 1;
}

}  // namespace

CacheGeometry::CacheGeometry(std::uint64_t value_count, std::size_t value_bytes, int concurrency,
                             std::size_t usual_cache_bytes, const CacheOptions& options)
    : line_shift(shift_of_lines(value_bytes, options.line_bytes != 0
                                                 ? options.line_bytes
                                                 : std::max(usual_line_bytes, value_bytes))),
      line_bytes(static_cast<std::uint32_t>(value_bytes << line_shift)) {
  const std::uint64_t all_lines = divide_up(value_count, std::uint64_t{1} << line_shift);
  if (all_lines > most_lines) {
    fail(ErrorKind::invalid_argument,
         "the array has {} lines of {} bytes, above the limit of {}; use longer lines", all_lines,
         line_bytes, most_lines);
  }
  lines = static_cast<std::uint32_t>(all_lines);

  if (options.cache_bytes != 0 && options.cache_bytes < 2 * line_bytes) {
    fail(ErrorKind::invalid_argument, "cache_bytes is {}, which is less than two lines of {}",
         options.cache_bytes, line_bytes);
  }
  const std::uint64_t room =
      options.cache_bytes != 0
          ? options.cache_bytes / line_bytes
          : std::min<std::uint64_t>(usual_cache_bytes / line_bytes, max_cache_slots);
  const std::uint64_t wanted = std::max<std::uint64_t>(std::min(room, all_lines), 2);
  if (wanted > max_cache_slots) {
    fail(ErrorKind::invalid_argument,
         "the cache has {} lines of {} bytes, above the limit of {}; use longer lines", wanted,
         line_bytes, max_cache_slots);
  }
  slots = static_cast<std::uint32_t>(wanted);
  // If all lines fit, nearly all slots are probationary. Hits in those skip updating the line's
  // hit count, which a cache that never evicts does not need.
  probation_slots = lines <= slots ? slots - 1 : std::max(slots / 8, 1U);

  const std::uint64_t cache_bytes = std::uint64_t{slots} * line_bytes;
  const std::size_t round_bytes =
      std::clamp<std::size_t>(round_up(std::size_t{16} * line_bytes, 4 * kib), 32 * kib, 256 * kib);
  const auto ring_count = static_cast<unsigned>(
      std::clamp<std::uint64_t>(std::min<std::uint64_t>({static_cast<unsigned>(concurrency),
                                                         cache_bytes / cache_bytes_for_a_ring,
                                                         most_bounce_bytes / round_bytes}),
                                1, nvme::most_external_queues));
  tallies = std::min(std::bit_ceil(4 * ring_count), most_tallies);
  rings = {.rings = ring_count,
           .depth = commands_of_a_round,
           .round_bytes = round_bytes,
           .threads = options.threads,
           .timeout = options.timeout};
}

std::size_t usual_cache_bytes(Device device) {
  if (device != Device::current(Backend::host)) {
    const DeviceScope scope(device);
    return device.runtime->free_device_bytes() / 4;
  }
  return std::min<std::uint64_t>(gib, container_limits().memory_bytes.value_or(8 * gib) / 8);
}

}  // namespace sluice::detail
