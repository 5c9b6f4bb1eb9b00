#pragma once

#include <optional>
#include <utility>

#include "execute/ring_pump.hpp"

// The CPU and the drives fill staging memory best in small pieces, on many threads. A GPU's engine
// wants few, large copies. So all requests on one device take slots from one ring, and whichever
// thread is free sends the slots that are full, of any request, in one go.
namespace sluice::detail {

struct StagingRing;

/// One step's use of its device's staging ring. Its threads may call it at once. Destruction waits
/// for the copies that are under way.
class RingUser {
 public:
  /// Staging memory for one piece. It goes back to the ring unless it is delivered.
  class Slot : public RingMemory::Slot {
   public:
    Slot(RingUser& user, const RingMemory::Slot& slot) : RingMemory::Slot(slot), user_(&user) {}
    Slot(Slot&& other) noexcept
        : RingMemory::Slot(other), user_(std::exchange(other.user_, nullptr)) {}
    Slot& operator=(Slot&&) = delete;
    ~Slot() {
      if (user_ != nullptr) user_->take_back(*this);
    }

    /// Has its bytes copied to the transfer's memory.
    void deliver() && {
      user_->deliver(*this);
      user_ = nullptr;
    }

   private:
    RingUser* user_;
  };

  struct Shape {
    Extent part;
    std::size_t piece;
    std::size_t alignment;
    std::size_t most_in_flight;
    RingMemory::Pace pace;
    bool is_scattered;
    /// Once it is set, asking for a slot throws. It may be null.
    const std::atomic<bool>* is_cancelled;
  };

  /// `copier` is the host for host memory.
  RingUser(Device copier, const Segments& segments, const Shape& shape);
  RingUser(const RingUser&) = delete;
  RingUser& operator=(const RingUser&) = delete;
  ~RingUser();

  /// The slot for the next piece; nothing at the end. It may wait for room, so the caller must hold
  /// neither another slot nor a drive's queue.
  [[nodiscard]] std::optional<Slot> take();
  /// Nothing also if there is no room now.
  [[nodiscard]] std::optional<Slot> try_take();
  /// Whether the GPU is about to run out of full slots.
  [[nodiscard]] bool is_link_waiting() const;
  /// No thread gets another slot.
  void stop() { own_.is_stopped = true; }

  // Once all slots have been delivered.
  [[nodiscard]] bool has_landed();
  /// Returns the failure of a copy, if there was one.
  [[nodiscard]] const std::optional<Error>& wait_until_landed();

 private:
  [[nodiscard]] std::optional<Slot> cut(bool is_starved, bool& is_done);
  void deliver(const RingMemory::Slot& slot);
  void take_back(const RingMemory::Slot& slot);

  StagingRing& ring_;
  const std::atomic<bool>* is_cancelled_;
  RingPump::Recipient own_;
};

}  // namespace sluice::detail
