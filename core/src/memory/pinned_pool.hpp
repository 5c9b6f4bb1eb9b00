#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "memory/device.hpp"

// The pool of memory that Sluice pins for its own use. All of it counts against the pinned limit.
namespace sluice::detail {

struct PinnedBlock;

/// A borrowed block of staging memory that a device can copy from.
class Staging {
 public:
  /// Whether the borrower can go on without a block, or would have to wait.
  enum class Need { go_on, wait };

  /// Borrows about `wanted` bytes. Near the limit the block may be smaller, but it has at least
  /// `least` bytes. Returns nothing if other borrowers hold too much right now. Idle blocks are
  /// unpinned to make room only for `Need::wait`.
  [[nodiscard]] static std::optional<Staging> borrow(Device device, std::size_t wanted,
                                                     std::size_t least, Need need);
  Staging(Staging&& other) noexcept;
  Staging& operator=(Staging&& other) noexcept;
  ~Staging();

  [[nodiscard]] std::byte* data() const;
  [[nodiscard]] std::size_t size() const;
  /// An id that is unique in the process, even among blocks that reuse one address.
  [[nodiscard]] std::uint64_t serial() const;

 private:
  explicit Staging(std::unique_ptr<PinnedBlock> block);
  std::unique_ptr<PinnedBlock> block_;
};

/// Whether a thread is waiting for pinned memory, or the limit has been lowered below the amount in
/// use.
[[nodiscard]] bool is_pinned_memory_short();

/// Reserves a share of the pinned limit, for memory that the caller pins itself. The constructor
/// may wait for other requests to finish, so the calling request must hold no other pinned memory.
class PinnedReservation {
 public:
  /// Reserves `wanted` bytes. Near the limit it may reserve fewer, but at least `min_pinned_limit`.
  explicit PinnedReservation(std::size_t wanted);
  PinnedReservation(const PinnedReservation&) = delete;
  PinnedReservation& operator=(const PinnedReservation&) = delete;
  ~PinnedReservation();

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::size_t size_;
};

/// Reserves a share of the pinned limit for as long as the user likes. Requests never wait for such
/// a share to be released.
class PersistentReservation {
 public:
  /// Reserves `wanted` bytes, but at most half of what the other long-lived reservations have left.
  /// The size may be 0.
  explicit PersistentReservation(std::size_t wanted);
  PersistentReservation(const PersistentReservation&) = delete;
  PersistentReservation& operator=(const PersistentReservation&) = delete;
  ~PersistentReservation();

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::size_t size_;
};

/// Sets the pinned limit. `bytes` must be at least `min_pinned_limit`.
void set_pinned_cap(std::size_t bytes);
void release_idle_staging();

}  // namespace sluice::detail
