#include "nvme/arrival.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "base/fail.hpp"
#include "base/process.hpp"

namespace sluice::detail::nvme {
namespace {

/// The pattern is random for each process, so that a drive cannot hold it by chance or from an
/// earlier run.
const std::array<std::byte, 16>& pattern() {
  struct Drawn {
    Drawn() {
      std::random_device random;
      for (std::byte& value : bytes) value = static_cast<std::byte>(random());
    }
    std::array<std::byte, 16> bytes{};
  };
  return process_wide<Drawn>().bytes;
}

}  // namespace

void poison(std::span<std::byte> memory) {
  std::memcpy(memory.data(), pattern().data(), pattern().size());
  std::memcpy(memory.last(pattern().size()).data(), pattern().data(), pattern().size());
}

void require_arrival(const std::string& controller, std::span<const std::byte> memory,
                     bool all_ones_is_data) {
  const auto is_poison = [](std::span<const std::byte> part) {
    return std::equal(part.begin(), part.end(), pattern().begin());
  };
  const bool poisoned =
      is_poison(memory.first(pattern().size())) || is_poison(memory.last(pattern().size()));
  const bool all_ones =
      !all_ones_is_data && std::all_of(memory.begin(), memory.end(),
                                       [](std::byte value) { return value == std::byte{0xff}; });
  if (!poisoned && !all_ones) return;
  fail(ErrorKind::wrong_bytes,
       "{} reported success, but its DMA never arrived: the memory {}. Likely causes are an IOMMU "
       "fault (see dmesg), ACS redirection, or bus mastering being off",
       controller, poisoned ? "still holds its poison" : "reads all 0xFF");
}

}  // namespace sluice::detail::nvme
