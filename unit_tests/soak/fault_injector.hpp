#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>

#include "base/fail.hpp"
#include "harness/scramble.hpp"
#include "memory/runtime.hpp"

namespace sluice::test {

/// Decides which calls fail, on every thread but those that are inside a `NoFaults`.
class FaultInjector {
 public:
  /// Suspends fault injection on this thread, for the test's own copies and reads.
  struct NoFaults {
    NoFaults() { are_faults_suspended = true; }
    NoFaults(const NoFaults&) = delete;
    NoFaults& operator=(const NoFaults&) = delete;
    ~NoFaults() { are_faults_suspended = false; }
  };

  explicit FaultInjector(std::uint64_t seed) : draws_(seed << 32) {}

  /// The `decide` callback for `SystemFaults`.
  ssize_t decide(std::size_t size) {
    if (strikes(20)) return static_cast<ssize_t>((size + 1) / 2);
    if (strikes(40)) {
      ++interruptions;
      return -EINTR;
    }
    if (!strikes(400)) return static_cast<ssize_t>(size);
    return ++failures % 2 == 0 ? -EIO : -ENOSPC;
  }

  void maybe_fail(ErrorKind kind, const char* call) {
    if (!strikes(400)) return;
    ++failures;
    detail::fail(kind, "an injected failure of {}", call);
  }

  std::atomic<bool> is_active = false;
  std::atomic<std::uint64_t> failures = 0;
  std::atomic<std::uint64_t> interruptions = 0;

 private:
  bool strikes(std::uint64_t one_in) {
    return is_active && !are_faults_suspended && bench::scramble(++draws_) % one_in == 0;
  }

  static inline thread_local bool are_faults_suspended = false;
  std::atomic<std::uint64_t> draws_;
};

/// Wraps a real or simulated runtime, and fails some calls before they reach that runtime.
class FaultyRuntime : public detail::Runtime {
  using Stream = detail::StreamHandle;
  using Event = detail::EventHandle;
  using Kind = detail::MemoryKind;

 public:
  FaultyRuntime(Runtime& real, FaultInjector& injector) : real_(real), injector_(injector) {}

  void* allocate(Kind kind, std::size_t size) override {
    injector_.maybe_fail(ErrorKind::out_of_memory, "allocation");
    return count(real_.allocate(kind, size));
  }
  void pin(void* memory, std::size_t size, detail::Access access) override {
    injector_.maybe_fail(ErrorKind::out_of_memory, "pinning");
    real_.pin(memory, size, access);
    ++held;
  }
  Stream create_stream() override { return count(unless_injected("stream").create_stream()); }
  Event create_event() override { return count(unless_injected("event").create_event()); }
  void copy(void* to, const void* from, std::size_t size, Stream stream) override {
    unless_injected("copy").copy(to, from, size, stream);
  }
  void record(Event event, Stream stream) override {
    unless_injected("record").record(event, stream);
  }

  void copy_many(std::span<const detail::Copy> copies, Stream stream) override {
    unless_injected("copy").copy_many(copies, stream);
  }
  void copy_pitched(Direction direction, const detail::PitchedCopy& memory, std::byte* packed,
                    Stream stream) override {
    unless_injected("copy").copy_pitched(direction, memory, packed, stream);
  }
  void await_event(Event event, Stream stream) override {
    unless_injected("wait").await_event(event, stream);
  }
  detail::LoadedKernels load_kernels() override {
    return unless_injected("loading").load_kernels();
  }
  void launch(const detail::LoadedKernels& kernels, detail::Kernel kernel, unsigned teams,
              std::span<const std::byte> arguments, Stream stream) override {
    unless_injected("launch").launch(kernels, kernel, teams, arguments, stream);
  }
  std::uint64_t* create_counter() override {
    std::uint64_t* counter = unless_injected("counter").create_counter();
    return counter != nullptr ? count(counter) : nullptr;
  }
  void await_counter(std::uint64_t* counter, std::uint64_t value, Stream stream) override {
    unless_injected("wait").await_counter(counter, value, stream);
  }
  void set_counter(std::uint64_t* counter, std::uint64_t value, Stream stream) override {
    unless_injected("signal").set_counter(counter, value, stream);
  }

  void destroy_counter(std::uint64_t* counter) noexcept override {
    --held;
    real_.destroy_counter(counter);
  }
  int device_count() override { return real_.device_count(); }
  int current_device() override { return real_.current_device(); }
  void set_device(int device) override { real_.set_device(device); }
  void visit_device(int device) override { real_.visit_device(device); }
  void end_visit(int device, int home) override { real_.end_visit(device, home); }
  std::uint64_t context_identity() override { return real_.context_identity(); }
  detail::DeviceInfo describe(int device) override { return real_.describe(device); }
  int numa_node(int device) override { return real_.numa_node(device); }
  bool has_concurrent_managed_access(int device) override {
    return real_.has_concurrent_managed_access(device);
  }
  bool is_coherent_in_kernels() override { return real_.is_coherent_in_kernels(); }
  void release(Kind kind, void* memory) noexcept override {
    --held;
    real_.release(kind, memory);
  }
  std::size_t free_device_bytes() override { return real_.free_device_bytes(); }
  detail::Location locate(const void* pointer) override { return real_.locate(pointer); }
  void unpin(void* memory) noexcept override {
    --held;
    real_.unpin(memory);
  }
  void destroy_stream(Stream stream) noexcept override {
    --held;
    real_.destroy_stream(stream);
  }
  void fill(void* memory, std::byte value, std::size_t size, Stream stream) override {
    real_.fill(memory, value, size, stream);
  }
  void prefetch(const void* memory, std::size_t size, std::optional<int> device,
                Stream stream) override {
    real_.prefetch(memory, size, device, stream);
  }
  void wait_for_stream(Stream stream) override { real_.wait_for_stream(stream); }
  bool is_known_idle(Stream stream) override { return real_.is_known_idle(stream); }
  void wait_for_device() override { real_.wait_for_device(); }
  void destroy_event(Event event) noexcept override {
    --held;
    real_.destroy_event(event);
  }
  bool has_happened(Event event) override { return real_.has_happened(event); }
  detail::VendorIo& vendor_io() override { return real_.vendor_io(); }

  /// The number of live allocations, pinned ranges, streams and events.
  std::atomic<std::int64_t> held = 0;

 private:
  template <class Handle>
  Handle count(Handle made) {
    ++held;
    return made;
  }

  Runtime& unless_injected(const char* call) {
    injector_.maybe_fail(ErrorKind::runtime, call);
    return real_;
  }

  Runtime& real_;
  FaultInjector& injector_;
};

}  // namespace sluice::test
