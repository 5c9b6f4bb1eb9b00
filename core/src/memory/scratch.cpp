#include "memory/scratch.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include <sluice/error.hpp>

#include "memory/device_context.hpp"

namespace sluice::detail {

class ScratchPool;

struct ScratchBlock {
  ScratchPool& pool;
  std::size_t size;
  std::uint64_t context;
  std::optional<Scratch::Lifetime> lifetime;
  /// Null while the block is being allocated.
  std::byte* memory = nullptr;
};

/// Blocks have two sizes, so that a small request takes little of a GPU that is nearly full.
class ScratchPool final : public DeviceContext::Part {
 public:
  explicit ScratchPool(Device device) : device_(device) {}

  ScratchBlock* lend(std::size_t wanted, Scratch::Lifetime lifetime, bool& is_worth_waiting) {
    const std::uint64_t context = device_.runtime->context_identity();
    const std::size_t size = wanted <= small ? small : Scratch::largest;
    std::unique_lock lock(mutex_);
    // Drop the blocks that a device reset has freed.
    blocks_.remove_if(
        [&](const ScratchBlock& one) { return !one.lifetime && one.context != context; });
    if (ScratchBlock* idle = take_idle(size, lifetime)) return idle;
    if (std::ranges::count(blocks_, size, &ScratchBlock::size) <
        (size == small ? most_small : most_large)) {
      if (ScratchBlock* fresh = allocate(lock, {*this, size, context, lifetime})) return fresh;
    }
    is_worth_waiting = std::ranges::any_of(blocks_, [&](const ScratchBlock& one) {
      return one.size >= size && one.memory != nullptr &&
             one.lifetime != Scratch::Lifetime::stream_ordered;
    });
    return take_idle(Scratch::largest, lifetime);
  }

  void release(ScratchBlock& block) {
    const std::lock_guard lock(mutex_);
    block.lifetime.reset();
  }

  void release_idle() override {
    std::list<ScratchBlock> released;
    std::unique_lock lock(mutex_);
    for (auto next = blocks_.begin(); next != blocks_.end();) {
      if (const auto one = next++; !one->lifetime) released.splice(released.end(), blocks_, one);
    }
    lock.unlock();
    for (const ScratchBlock& block : released) {
      release_on(device_, [&](Runtime& runtime) {
        if (runtime.context_identity() == block.context)
          runtime.release(MemoryKind::device, block.memory);
      });
    }
  }

 private:
  static constexpr std::size_t small = 2 * mib;
  static constexpr std::ptrdiff_t most_small = 8;
  static constexpr std::ptrdiff_t most_large = 6;
  static_assert(most_small * small + most_large * Scratch::largest == 256 * mib);

  ScratchBlock* take_idle(std::size_t size, Scratch::Lifetime lifetime) {
    const auto idle = std::ranges::find_if(
        blocks_, [&](const ScratchBlock& one) { return !one.lifetime && one.size == size; });
    if (idle == blocks_.end()) return nullptr;
    idle->lifetime = lifetime;
    return &*idle;
  }

  /// Releases the lock during the allocation. A gate's thread also takes this lock, and must never
  /// wait for the runtime.
  ScratchBlock* allocate(std::unique_lock<std::mutex>& lock, const ScratchBlock& wanted) {
    const auto block = blocks_.insert(blocks_.end(), wanted);
    lock.unlock();
    void* memory = nullptr;
    try {
      memory = device_.runtime->allocate(MemoryKind::device, wanted.size);
    } catch (const Error&) {
      // The caller falls back to the CPU. An error other than a lack of memory will recur there.
    }
    lock.lock();
    block->memory = static_cast<std::byte*>(memory);
    if (memory != nullptr) return &*block;
    blocks_.erase(block);
    return nullptr;
  }

  const Device device_;
  std::mutex mutex_;
  std::list<ScratchBlock> blocks_;
};

std::unique_ptr<Scratch> Scratch::borrow(Device device, std::size_t size, Lifetime lifetime,
                                         bool* is_worth_waiting) {
  bool unasked = false;
  ScratchBlock* block = DeviceContext::part<ScratchPool>(device).lend(
      size, lifetime, is_worth_waiting != nullptr ? *is_worth_waiting : unasked);
  return block != nullptr ? std::make_unique<Scratch>(*block) : nullptr;
}

Scratch::~Scratch() { block_.pool.release(block_); }

std::byte* Scratch::data() const { return block_.memory; }

}  // namespace sluice::detail
