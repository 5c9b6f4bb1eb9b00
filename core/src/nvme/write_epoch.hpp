#pragma once

#include <atomic>
#include <cstdint>

namespace sluice::detail::nvme {

/// A substitute for a modification time, which a drive does not have. A counter suffices, because
/// only this process writes to a drive that is under Sluice's driver.
class WriteEpoch {
 public:
  /// Records a write. Most calls only load the word, so that parallel writers do not contend.
  void note() {
    if ((word_.load(std::memory_order_relaxed) & is_written) == 0) word_ |= is_written;
  }

  /// Two calls return different values if a write has been recorded between them.
  [[nodiscard]] std::uint64_t now() {
    std::uint64_t word = word_;
    while ((word & is_written) != 0 && !word_.compare_exchange_weak(word, word + 1)) {
    }
    return (word + 1) / 2;
  }

 private:
  static constexpr std::uint64_t is_written = 1;
  std::atomic<std::uint64_t> word_ = 0;
};

}  // namespace sluice::detail::nvme
