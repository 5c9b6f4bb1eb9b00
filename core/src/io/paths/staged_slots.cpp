// A piece takes a free slot and passes two stages: the storage and then the copy for a read, the
// copy and then the storage for a write. Slots come free in any order.

#include <algorithm>
#include <vector>

#include "base/backoff.hpp"
#include "base/workers.hpp"
#include "io/paths/staged.hpp"
#include "memory/copy_stream.hpp"
#include "memory/pinned_pool.hpp"

namespace sluice::detail {
namespace {

class Lane {
 public:
  Lane(const Transfer& transfer, const SlotPlan& plan, Device copier, std::byte* memory,
       PreparedBuffer* mapped)
      : transfer_(transfer),
        slot_size_(plan.piece),
        memory_(memory),
        pieces_in_(plan.depth),
        stream_(copier),
        queue_(plan.uncached ? transfer.target().open_queue(plan.depth, mapped)
                             : open_blocking_queue(transfer.target())) {
    for (unsigned slot = plan.depth; slot-- > 0;) free_.push_back(slot);
  }

  void run(Pieces& pieces) {
    for (Backoff backoff;;) {
      while (!free_.empty()) {
        const auto piece = pieces.claim();
        if (!piece) break;
        begin(*piece);
      }
      if (free_.size() == pieces_in_.size()) return;
      if (advance()) {
        backoff = {};
      } else if (stream_.marks_pending() > 0) {
        // A copy ends within microseconds, and nothing would wake this thread for it.
        backoff.pause();
      } else {
        storage_ended(queue_->wait());
      }
    }
  }

 private:
  void begin(Extent piece) {
    const unsigned slot = free_.back();
    free_.pop_back();
    pieces_in_[slot] = piece;
    transfer_.reads() ? start_storage(slot) : start_copy(slot);
  }

  /// Whether anything ended.
  bool advance() {
    if (const auto copied = stream_.reached()) {
      const auto slot = static_cast<unsigned>(*copied);
      transfer_.reads() ? free_.push_back(slot) : start_storage(slot);
      return true;
    }
    const auto stored = queue_->poll();
    if (stored) storage_ended(*stored);
    return stored.has_value();
  }

  void storage_ended(unsigned slot) {
    transfer_.reads() ? start_copy(slot) : free_.push_back(slot);
  }

  void start_storage(unsigned slot) {
    Command command = transfer_.command(pieces_in_[slot]);
    command.memory = memory_ + slot * slot_size_;
    queue_->push(slot, command);
  }

  void start_copy(unsigned slot) {
    const Command piece = transfer_.command(pieces_in_[slot]);
    std::byte* staged = memory_ + slot * slot_size_;
    if (transfer_.reads()) {
      stream_.copy(piece.memory, staged, piece.size);
    } else {
      stream_.copy(staged, piece.memory, piece.size);
    }
    stream_.mark(slot);
  }

  const Transfer& transfer_;
  std::size_t slot_size_;
  std::byte* memory_;
  std::vector<Extent> pieces_in_;
  std::vector<unsigned> free_;
  CopyStream stream_;
  std::unique_ptr<IoQueue> queue_;
};

}  // namespace

void move_through_slots(const Transfer& transfer, SlotPlan plan) {
  const auto at_most = [](unsigned& count, std::size_t limit) {
    count = static_cast<unsigned>(std::min<std::size_t>(count, limit));
  };
  plan.piece = std::min(plan.piece, transfer.whole.size);
  Pieces pieces(transfer.whole.size, plan.piece);
  at_most(plan.lanes, pieces.count());
  at_most(plan.depth, pieces.count());

  const Device copier = copier_for(transfer.space, transfer.device);
  const Staging staging(copier, plan.piece * plan.depth * plan.lanes, plan.piece);
  const std::size_t slots = staging.size() / plan.piece;
  at_most(plan.lanes, slots);
  at_most(plan.depth, slots / plan.lanes);

  std::unique_ptr<PreparedBuffer> mapped;
  if (plan.uncached && transfer.target().traits().needs_mapping) {
    mapped = transfer.target().prepare({staging.data(), staging.size(), Space::host},
                                       Access::read_write);
  }
  run_lanes(pieces, plan.lanes, transfer.device.numa_node(), [&](unsigned lane) {
    const DeviceScope scope(copier);
    Lane(transfer, plan, copier, staging.data() + plan.piece * plan.depth * lane, mapped.get())
        .run(pieces);
  });
}

}  // namespace sluice::detail
