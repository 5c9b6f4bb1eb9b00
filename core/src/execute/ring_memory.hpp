#pragma once

#include <array>
#include <atomic>
#include <list>
#include <mutex>
#include <optional>

#include "base/sizes.hpp"
#include "base/spin_lock.hpp"
#include "memory/pinned_pool.hpp"

namespace sluice::detail {

/// The memory of a device's staging ring: a few pinned blocks, which are used in turn. Slots are
/// allocated sequentially from each block, so the slots of one request are mostly adjacent. A block
/// is reused once all its slots have been returned, so a slow slot delays only its own block.
class RingMemory {
 public:
  /// Slots that wait for a drive (`slow`) use different blocks than slots that the CPU fills in
  /// microseconds (`quick`).
  enum class Pace { quick, slow };

  struct Block {
    std::optional<Staging> memory;
    std::size_t used = 0;
    unsigned slots = 0;
    Pace pace = Pace::quick;
  };

  /// The slots that one step needs. The ring's lock guards `rest`.
  struct Demand {
    Extent rest;
    std::size_t piece;
    std::size_t alignment;
    std::size_t most_in_flight;
    Pace pace;
    std::atomic<std::size_t> in_flight = 0;
  };

  struct Slot {
    Block* block;
    std::byte* memory;
    Extent part;
    /// The slot's sequence number, in order of allocation within the ring.
    std::uint64_t number;
  };

  explicit RingMemory(Device device) : device_(device) {}

  void enter();
  /// The last user to leave returns all blocks to the pinned pool, which keeps them pinned.
  void leave();
  [[nodiscard]] bool has_one_user() const { return users_ == 1; }

  /// Allocates a slot for the demand's next piece. Returns nothing if there is no room now, or if
  /// no piece is left, in which case it sets `is_done`. With `is_starved`, the ring may grow beyond
  /// its usual size.
  [[nodiscard]] std::optional<Slot> allocate(Demand& demand, bool is_starved, bool& is_done);
  /// Frees a slot. The demand may be destroyed as soon as this call has lowered its `in_flight`.
  void release(Demand& demand, const Slot& slot);
  /// Returns a counter that changes whenever a failed allocation is worth retrying.
  [[nodiscard]] std::uint64_t changes() const { return changes_; }

 private:
  using Lock = std::unique_lock<SpinLock>;

  [[nodiscard]] Block* block_with_room(const Demand& demand, std::size_t size);
  /// Tries to add a block, and returns whether it did. Releases the lock temporarily.
  bool grow(Lock& lock, const Demand& demand, std::size_t size, bool is_starved);
  /// Returns the unused blocks to the pinned pool. Releases the lock temporarily.
  void release_free_blocks(Lock& lock);

  const Device device_;
  SpinLock lock_;
  /// An entry with no memory is reused for the next block.
  std::list<Block> blocks_;
  /// For each `Pace`, the block from which slots are being allocated.
  std::array<Block*, 2> current_{};
  std::size_t being_added_ = 0;
  std::uint64_t slots_allocated_ = 0;
  std::atomic<unsigned> users_ = 0;
  alignas(64) std::atomic<std::uint64_t> changes_ = 0;
};

}  // namespace sluice::detail
