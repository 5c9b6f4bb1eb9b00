#pragma once

#include <optional>
#include <utility>

#include "execute/ring_pump.hpp"

// The CPU and the drives fill staging memory fastest in small pieces, on many threads. A GPU's copy
// engine needs a few large copies. So all requests on one device take slots from one ring, and
// whichever thread is free sends the full slots of all requests in one batch.
namespace sluice::detail {

struct StagingRing;

/// One step's handle to its device's staging ring. The step's threads may call it concurrently. The
/// destructor waits for the copies in flight.
class RingUser {
 public:
  /// Staging memory for one piece. The destructor frees the slot, unless it has been delivered.
  class Slot : public RingMemory::Slot {
   public:
    Slot(RingUser& user, const RingMemory::Slot& slot) : RingMemory::Slot(slot), user_(&user) {}
    Slot(Slot&& other) noexcept
        : RingMemory::Slot(other), user_(std::exchange(other.user_, nullptr)) {}
    Slot& operator=(Slot&&) = delete;
    ~Slot() {
      if (user_ != nullptr) user_->release(*this);
    }

    /// Hands the slot over to be copied to the transfer's memory.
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
    /// The cancellation flag, or null. Once the flag is set, asking for a slot throws.
    const std::atomic<bool>* is_cancelled;
  };

  /// For host memory, `copier` is the host.
  RingUser(Device copier, const Segments& segments, const Shape& shape);
  RingUser(const RingUser&) = delete;
  RingUser& operator=(const RingUser&) = delete;
  ~RingUser();

  /// Returns the slot for the next piece, or nothing at the end. The call may wait for room, so the
  /// caller must hold neither another slot nor a drive's queue.
  [[nodiscard]] std::optional<Slot> take();
  /// Like `take`, but returns nothing if there is no room now.
  [[nodiscard]] std::optional<Slot> try_take();
  /// Whether the GPU is about to run out of full slots.
  [[nodiscard]] bool is_gpu_waiting() const;
  /// Stops handing out slots.
  void stop() { own_.is_stopped = true; }

  // Whether all copies have finished. Call this only after all slots have been delivered.
  [[nodiscard]] bool have_copies_finished();
  /// Waits for all copies, and returns the error of a failed copy, if any.
  [[nodiscard]] const std::optional<Error>& wait_for_copies();

 private:
  [[nodiscard]] std::optional<Slot> allocate(bool is_starved, bool& is_done);
  void deliver(const RingMemory::Slot& slot);
  void release(const RingMemory::Slot& slot);

  StagingRing& ring_;
  const std::atomic<bool>* is_cancelled_;
  RingPump::Recipient own_;
};

}  // namespace sluice::detail
