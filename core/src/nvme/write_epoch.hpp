#pragma once

#include <atomic>
#include <cstdint>

namespace sluice::detail::nvme {

/// A drive has no time of its last change. This stands in for one, since all writes to a drive that
/// Sluice drives are this process's own.
class WriteEpoch {
 public:
  /// Most calls only load, so that threads which write side by side do not contend.
  void note() {
    if ((word_.load(std::memory_order_relaxed) & is_written) == 0) word_ |= is_written;
  }

  /// Two calls differ if a write has been noted between them.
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
