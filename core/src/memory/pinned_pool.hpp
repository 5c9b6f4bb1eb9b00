#pragma once

#include <cstddef>
#include <memory>

#include "memory/device.hpp"

// The memory that Sluice pins for itself, all of it under one cap. Both kinds of loan may wait
// for other requests to end, so a request holds one at a time.
namespace sluice::detail {

struct PinnedBlock;

/// A borrowed block of staging memory that `device` can copy from.
class Staging {
 public:
  /// Gets `wanted` bytes or, near the cap, fewer, but at least `least`.
  Staging(Device device, std::size_t wanted, std::size_t least);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  [[nodiscard]] std::byte* data() const;
  /// Never more than was wanted.
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::unique_ptr<PinnedBlock> block_;
  std::size_t size_;
};

/// A borrowed share of the cap, for memory that the borrower pins itself.
class PinAllowance {
 public:
  /// Gets `wanted` bytes or, near the cap, fewer, but at least `min_pinned_limit`.
  explicit PinAllowance(std::size_t wanted);
  PinAllowance(const PinAllowance&) = delete;
  PinAllowance& operator=(const PinAllowance&) = delete;
  ~PinAllowance();

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::size_t size_;
};

/// A share of the cap that no request may wait for, since it is kept for as long as the user likes.
class LastingAllowance {
 public:
  /// Gets `wanted` bytes, or half of what other such shares have left. That may be none.
  explicit LastingAllowance(std::size_t wanted);
  LastingAllowance(const LastingAllowance&) = delete;
  LastingAllowance& operator=(const LastingAllowance&) = delete;
  ~LastingAllowance();

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::size_t size_;
};

void release_idle_staging();

}  // namespace sluice::detail
