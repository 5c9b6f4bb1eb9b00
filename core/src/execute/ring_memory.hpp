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
/// cut from the front of one block after another, so those of one request mostly lie back to back.
/// A block is used again once all its slots are back, and a slow slot holds up only its own block.
class RingMemory {
 public:
  /// Slots that wait for a drive get blocks apart from those that the CPU fills in microseconds.
  enum class Pace { quick, slow };

  struct Block {
    std::optional<Staging> memory;
    std::size_t used = 0;
    unsigned slots = 0;
    Pace pace = Pace::quick;
  };

  /// What one step asks of the ring. The ring's lock guards `rest`.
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
    /// Counts the ring's slots in the order in which they were cut.
    std::uint64_t number;
  };

  explicit RingMemory(Device device) : device_(device) {}

  void enter();
  /// The last to leave gives all blocks back to the pool, which keeps them pinned.
  void leave();
  [[nodiscard]] bool has_one_user() const { return users_ == 1; }

  /// A slot for the demand's next piece, unless there is no room now. `is_done` says that there is
  /// no next piece. For a demand that `is_starved` the ring grows beyond its usual size.
  [[nodiscard]] std::optional<Slot> cut(Demand& demand, bool is_starved, bool& is_done);
  /// The demand may end as soon as this has lowered its `in_flight`.
  void take_back(Demand& demand, const Slot& slot);
  /// Changes whenever asking again may succeed.
  [[nodiscard]] std::uint64_t changes() const { return changes_; }

 private:
  using Lock = std::unique_lock<SpinLock>;

  [[nodiscard]] Block* block_with_room(const Demand& demand, std::size_t size);
  /// Whether it has added a block. It drops the lock meanwhile.
  bool grow(Lock& lock, const Demand& demand, std::size_t size, bool is_starved);
  /// It drops the lock meanwhile.
  void give_up_free_blocks(Lock& lock);

  const Device device_;
  SpinLock lock_;
  /// An entry with no memory waits for the next block.
  std::list<Block> blocks_;
  /// By pace: the block that slots are being cut from.
  std::array<Block*, 2> current_{};
  std::size_t being_added_ = 0;
  std::uint64_t slots_cut_ = 0;
  std::atomic<unsigned> users_ = 0;
  alignas(64) std::atomic<std::uint64_t> changes_ = 0;
};

}  // namespace sluice::detail
