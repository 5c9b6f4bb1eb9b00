#pragma once

#include <map>

#include "memory/pages.hpp"
#include "memory/runtime.hpp"

namespace sluice::detail {

/// The CPU as a device. Every operation is synchronous.
class HostRuntime : public Runtime {
 public:
  int device_count() override { return 1; }
  int current_device() override { return 0; }
  void set_device(int /*device*/) override {}
  DeviceInfo describe(int /*device*/) override { return {"host", "", "", ""}; }
  int numa_node(int /*device*/) override { return any_node; }

  void* allocate(MemoryKind kind, std::size_t size) override;
  void release(MemoryKind kind, void* memory) noexcept override;
  std::size_t free_device_bytes() override { return 0; }
  Location locate(const void* /*pointer*/) override { return {}; }
  void pin(void* /*memory*/, std::size_t /*size*/, Access /*access*/) override {}
  void unpin(void* /*memory*/) noexcept override {}

  StreamHandle create_stream() override { return nullptr; }
  void destroy_stream(StreamHandle /*stream*/) noexcept override {}
  void copy(void* to, const void* from, std::size_t size, StreamHandle stream) override;
  void fill(void* memory, std::byte value, std::size_t size, StreamHandle stream) override;
  void prefetch(const void* /*memory*/, std::size_t /*size*/, std::optional<int> /*device*/,
                StreamHandle /*stream*/) override {}
  void wait_for_stream(StreamHandle /*stream*/) override {}
  void wait_for_device() override {}

  EventHandle create_event() override { return nullptr; }
  void destroy_event(EventHandle /*event*/) noexcept override {}
  void record(EventHandle /*event*/, StreamHandle /*stream*/) override {}
  bool has_happened(EventHandle /*event*/) override { return true; }
  void await_event(EventHandle /*event*/, StreamHandle /*stream*/) override {}

 private:
  /// Guarded by `lock_against_fork`.
  std::map<void*, Pages> allocations_;
};

}  // namespace sluice::detail
