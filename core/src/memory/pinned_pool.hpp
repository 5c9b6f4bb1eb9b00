#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "memory/device.hpp"

// The memory that Sluice pins for itself, all of it under one cap.
namespace sluice::detail {

struct PinnedBlock;

/// A borrowed block of staging memory that a device can copy from.
class Staging {
 public:
  /// What the borrower would do with no block.
  enum class Need { go_on, wait };

  /// About `wanted` bytes or, near the cap, fewer, but at least `least`. Nothing if others hold too
  /// much right now. Idle blocks are unpinned only for a borrower who would have to wait.
  [[nodiscard]] static std::optional<Staging> borrow(Device device, std::size_t wanted,
                                                     std::size_t least, Need need);
  Staging(Staging&& other) noexcept;
  Staging& operator=(Staging&& other) noexcept;
  ~Staging();

  [[nodiscard]] std::byte* data() const;
  [[nodiscard]] std::size_t size() const;
  /// No other block of the process has had it, even one at the same address.
  [[nodiscard]] std::uint64_t serial() const;

 private:
  explicit Staging(std::unique_ptr<PinnedBlock> block);
  std::unique_ptr<PinnedBlock> block_;
};

/// Whether somebody waits for a share of the cap, or the cap has been lowered below what is lent.
[[nodiscard]] bool is_pinned_memory_short();

/// A borrowed share of the cap, for memory that the borrower pins itself. It may wait for other
/// requests to end, so a request that takes one holds no other pinned memory.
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

/// At least `min_pinned_limit`.
void set_pinned_cap(std::size_t bytes);
void release_idle_staging();

}  // namespace sluice::detail
