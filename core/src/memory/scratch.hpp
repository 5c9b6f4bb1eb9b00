#pragma once

#include <memory>

#include "memory/device.hpp"

namespace sluice::detail {

struct ScratchBlock;

/// Scratch memory on a device, borrowed from a pool of at most 256 MiB per device. The destructor
/// returns the memory without calling into the runtime, so no kernel or copy may still be using it.
class Scratch {
 public:
  static constexpr std::size_t largest = 40 * mib;

  enum class Lifetime {
    /// Sluice's own threads return the memory, independently of the program.
    brief,
    /// The memory is returned only after one of the program's streams has made progress.
    stream_ordered,
  };

  /// Returns null if no memory is available now. `is_worth_waiting` then tells whether a `brief`
  /// borrower will return a suitable block. The device must be current.
  [[nodiscard]] static std::unique_ptr<Scratch> borrow(Device device, std::size_t size,
                                                       Lifetime lifetime,
                                                       bool* is_worth_waiting = nullptr);
  explicit Scratch(ScratchBlock& block) : block_(block) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// The memory is page-aligned.
  [[nodiscard]] std::byte* data() const;

 private:
  ScratchBlock& block_;
};

}  // namespace sluice::detail
