#include "execute/ring_memory.hpp"

#include <algorithm>
#include <bit>
#include <mutex>

#include <sluice/resources.hpp>

#include "plan/thresholds.hpp"

namespace sluice::detail {
namespace {

/// No copy spans two blocks, and the GPU's copy engine needs copies this large to saturate PCIe.
constexpr std::size_t usual_block = 16 * mib;

}  // namespace

void RingMemory::enter() { ++users_; }

void RingMemory::leave() {
  if (--users_ > 0) return;
  Lock lock(lock_);
  release_free_blocks(lock);
}

std::optional<RingMemory::Slot> RingMemory::allocate(Demand& demand, bool is_starved,
                                                     bool& is_done) {
  Lock lock(lock_);
  for (;;) {
    const std::size_t size = std::min(demand.piece, demand.rest.size);
    is_done = size == 0;
    if (is_done || demand.in_flight + size > demand.most_in_flight) return std::nullopt;
    Block* block = block_with_room(demand, size);
    if (block == nullptr) {
      if (grow(lock, demand, size, is_starved && demand.in_flight == 0)) continue;
      return std::nullopt;
    }
    const std::size_t start = round_up(block->used, demand.alignment);
    const Slot slot{
        block, block->memory->data() + start, {demand.rest.offset, size}, slots_allocated_++};
    block->used = start + size;
    ++block->slots;
    demand.rest = demand.rest.after(size);
    demand.in_flight += size;
    return slot;
  }
}

RingMemory::Block* RingMemory::block_with_room(const Demand& demand, std::size_t size) {
  const auto has_room = [&](const Block& block) {
    return block.memory && round_up(block.used, demand.alignment) + size <= block.memory->size();
  };
  Block*& current = current_.at(static_cast<std::size_t>(demand.pace));
  if (current != nullptr && has_room(*current)) return current;
  const auto free = std::ranges::find_if(
      blocks_, [&](const Block& one) { return one.slots == 0 && has_room(one); });
  if (free == blocks_.end()) return nullptr;
  free->pace = demand.pace;
  return current = &*free;
}

bool RingMemory::grow(Lock& lock, const Demand& demand, std::size_t size, bool is_starved) {
  std::size_t in_use = 0;
  for (const Block& block : blocks_)
    in_use += block.slots > 0 && block.pace == demand.pace ? block.memory->size() : 0;
  const std::size_t capacity = std::max(thresholds::staged_in_flight, demand.most_in_flight);
  // Several threads add blocks in parallel, if the request is large enough to use them.
  if ((in_use + being_added_ >= capacity && !is_starved) || being_added_ >= demand.rest.size)
    return false;
  const bool is_first = in_use + being_added_ == 0;
  if (!is_first && is_pinned_memory_short()) return false;
  // The free blocks are too small, and holding them may keep the pool from lending a larger block.
  if (is_first) release_free_blocks(lock);
  const std::size_t wanted = std::max(
      size, is_first ? std::clamp(std::bit_ceil(demand.rest.size), min_pinned_limit, usual_block)
                     : usual_block);
  being_added_ += wanted;
  lock.unlock();
  std::optional<Staging> memory;
  std::exception_ptr failure;
  try {
    memory = Staging::borrow(device_, wanted, size,
                             is_first ? Staging::Need::wait : Staging::Need::go_on);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  being_added_ -= wanted;
  // A failure to add a block is an error only if no other block is in use.
  if (failure && is_first) std::rethrow_exception(failure);
  if (!memory) return false;
  const auto vacant = std::ranges::find_if(blocks_, [](const Block& one) { return !one.memory; });
  (vacant != blocks_.end() ? *vacant : blocks_.emplace_back()).memory = std::move(memory);
  ++changes_;
  return true;
}

void RingMemory::release(Demand& demand, const Slot& slot) {
  {
    Lock lock(lock_);
    if (Block& block = *slot.block; --block.slots == 0) {
      block.used = 0;
      std::ranges::replace(current_, &block, nullptr);
      ++changes_;
      if (is_pinned_memory_short()) release_free_blocks(lock);
    }
  }
  demand.in_flight -= slot.part.size;
}

void RingMemory::release_free_blocks(Lock& lock) {
  for (Block& block : blocks_) {
    if (block.slots > 0 || !block.memory) continue;
    std::optional<Staging> released = std::exchange(block.memory, std::nullopt);
    lock.unlock();
    released.reset();
    lock.lock();
  }
}

}  // namespace sluice::detail
