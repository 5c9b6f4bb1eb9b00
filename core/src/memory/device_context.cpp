#include "memory/device_context.hpp"

#include <atomic>

#include "base/process.hpp"

namespace sluice::detail {
namespace {

struct ContextEntry {
  Device device;
  const std::type_info* kind;
  std::unique_ptr<DeviceContext::Part> part;
  ContextEntry* next;
};

/// A list that only grows, and is never destroyed.
struct ContextEntries {
  std::atomic<ContextEntry*> newest = nullptr;
};

}  // namespace

DeviceContext::Part& DeviceContext::find_or_add(Device device, const std::type_info& kind,
                                                std::unique_ptr<Part> (*make)(Device)) {
  auto& newest = process_wide<ContextEntries>().newest;
  for (ContextEntry* seen = newest.load(std::memory_order_acquire);;) {
    for (const ContextEntry* entry = seen; entry != nullptr; entry = entry->next) {
      if (entry->kind == &kind && entry->device == device) return *entry->part;
    }
    auto fresh = std::make_unique<ContextEntry>(ContextEntry{device, &kind, make(device), seen});
    if (newest.compare_exchange_strong(seen, fresh.get())) return *fresh.release()->part;
  }
}

void DeviceContext::release_idle(const std::type_info* kind) {
  // Two rounds, since one part may return resources to another, as the staging ring does with its
  // streams.
  for (int round = 0; round < 2; ++round) {
    for (const ContextEntry* entry = process_wide<ContextEntries>().newest; entry != nullptr;
         entry = entry->next) {
      if (kind == nullptr || entry->kind == kind) entry->part->release_idle();
    }
  }
}

}  // namespace sluice::detail
