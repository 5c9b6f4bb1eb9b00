#pragma once

#include <memory>

#include "memory/device.hpp"

namespace sluice::detail {

struct ScratchBlock;

/// Borrowed device memory for the kernels' work. A device has at most 256 MiB of it. Giving it back
/// makes no call into the runtime, and no kernel or copy may still use it then.
class Scratch {
 public:
  static constexpr std::size_t largest = 40 * mib;

  enum class Loan {
    /// Sluice's own threads give it back, whatever the program does.
    brief,
    /// It comes back only when one of the program's streams has moved on.
    to_stream,
  };

  /// Null if none can be had now. `is_worth_waiting` then tells whether a brief loan will free
  /// some. The device is current.
  [[nodiscard]] static std::unique_ptr<Scratch> borrow(Device device, std::size_t size, Loan loan,
                                                       bool* is_worth_waiting = nullptr);
  explicit Scratch(ScratchBlock& block) : block_(block) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// It starts at a page.
  [[nodiscard]] std::byte* data() const;

 private:
  ScratchBlock& block_;
};

}  // namespace sluice::detail
