#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "drive/io_queue.hpp"

namespace sluice::detail {

/// A queue that splits each command into parts, and feeds the parts to an underlying queue as room
/// becomes available.
class SplittingQueue : public IoQueue {
 public:
  void push(unsigned slot, const Command& command) override {
    slots_[slot] = {command, 0};
    waiting_.push_back(slot);
  }

  std::optional<unsigned> poll() final {
    for (;;) {
      start_waiting();
      const auto slot = poll_part();
      if (!slot || was_last_part(*slot)) return slot;
    }
  }

  unsigned wait() final {
    for (;;) {
      start_waiting();
      if (const unsigned slot = wait_part(); was_last_part(slot)) return slot;
    }
  }

 protected:
  explicit SplittingQueue(unsigned depth) : slots_(depth) {}

 private:
  struct Slot {
    Command unstarted;
    unsigned parts_in_flight = 0;
  };

  [[nodiscard]] virtual bool has_room() = 0;
  /// Starts the next part, and removes it from the front of `rest`.
  virtual void start_part(unsigned slot, Command& rest) = 0;
  /// Both functions return the slot of the command that a finished part belongs to.
  [[nodiscard]] virtual std::optional<unsigned> poll_part() = 0;
  [[nodiscard]] virtual unsigned wait_part() = 0;

  void start_waiting() {
    while (!waiting_.empty() && has_room()) {
      Slot& slot = slots_[waiting_.front()];
      start_part(waiting_.front(), slot.unstarted);
      ++slot.parts_in_flight;
      if (slot.unstarted.size == 0) waiting_.pop_front();
    }
  }

  bool was_last_part(unsigned slot) {
    return --slots_[slot].parts_in_flight == 0 && slots_[slot].unstarted.size == 0;
  }

  std::vector<Slot> slots_;
  std::deque<unsigned> waiting_;
};

}  // namespace sluice::detail
