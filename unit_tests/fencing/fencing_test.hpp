#pragma once

// A `Machine` provides an execution space and a View type. It can launch a few kernels and inspect
// memory, both without waiting for the device.

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <future>

#if !defined(SLUICE_GPU_KOKKOS)
#include "fencing/deferred_gpu.hpp"
#endif
#include "fencing/real_gpu.hpp"

namespace sluice::test {

using Machines = testing::Types<
#if defined(KOKKOS_ENABLE_CUDA)
    Real<Kokkos::Cuda, Kokkos::CudaSpace>, Real<Kokkos::Cuda, Kokkos::CudaHostPinnedSpace>,
    Real<Kokkos::Cuda, Kokkos::CudaUVMSpace>,
#elif defined(KOKKOS_ENABLE_HIP) && KOKKOS_VERSION >= 40000
    Real<Kokkos::HIP, Kokkos::HIPSpace>, Real<Kokkos::HIP, Kokkos::HIPHostPinnedSpace>,
    Real<Kokkos::HIP, Kokkos::HIPManagedSpace>,
#elif !defined(SLUICE_GPU_KOKKOS)
    Deferred<Space::cuda>, Deferred<Space::cuda_pinned>, Deferred<Space::cuda_managed>,
#endif
    Real<Kokkos::DefaultHostExecutionSpace, Kokkos::HostSpace>>;

struct MachineName {
  template <class Machine>
  static std::string GetName(int /*index*/) {  // NOLINT(readability-identifier-naming)
    std::string name = Machine::name();
    std::replace(name.begin(), name.end(), '-', '_');
    return name;
  }
};

/// At the start of each step the file holds 'f's, and both Views 'o's.
template <class Machine>
class FencingTest : public testing::Test {
 public:
  using Exec = typename Machine::Exec;
  using View = typename Machine::View;
  using Call = std::pair<const char*, std::function<void()>>;
  static constexpr std::size_t size = 1 << 20;

  FencingTest() {
    // Warms up. Loading a kernel and pinning memory synchronize the device, which must not happen
    // while a gate is closed.
    hold_for(exec_, 0);
    Machine::copy(other_, seen_, view_);
    start_over();
    read_async(exec_, view_, storage_).wait();
    write_async(exec_, storage_, view_).wait();
    start_over();
  }

  ~FencingTest() override {
    open_gate();
    Kokkos::fence();
  }

  void start_over() {
    open_gate();
    Kokkos::fence();
    for (const View& view : {view_, seen_}) Machine::fill(exec_, view, 'o');
    Kokkos::fence();
    put_file(file_, all('f'));
    EXPECT_EQ(gate_->expired, 0) << "something waited for a gate that only it could open";
  }

  /// Blocks all work launched on `exec` from now on, if the machine supports gates.
  void close_gate(const Exec& exec) {
    if (!Machine::why_no_hazard()) hold_for(exec, 5'000'000'000);
  }
  void open_gate() { detail::store_release(&gate_->open, 1); }

  /// Runs `call`, which must wait for the gated work. The gate opens only after far more time than
  /// the call would need without waiting. Memory inspected inside `call` therefore shows whether
  /// the call waited.
  void call_and_open_gate(const std::function<void()>& call) {
    std::promise<void> returned;
    const auto opener = std::async(std::launch::async, [this, done = returned.get_future()] {
      // Opens the gate repeatedly, since the call may itself close the gate.
      while (done.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout)
        open_gate();
      open_gate();
    });
    call();
    returned.set_value();
  }

  static Bytes all(char value) {
    Bytes bytes(size, value);
    return bytes;
  }
  [[nodiscard]] Bytes stored() const { return contents_of(file_); }
  [[nodiscard]] Stream stream() const { return detail::stream_of(exec_); }

  Scratch scratch_;
  const std::string file_ = scratch_.file(all('f'));
  const Storage storage_{file_, Mode::update};
  const Exec exec_ = Machine::new_instance();
  const Exec other_ = Machine::new_instance();
  const View view_ = Machine::make_view(size);
  /// What a kernel found in `view_`.
  const View seen_ = Machine::make_view(size);

 private:
  void hold_for(const Exec& exec, std::uint64_t nanoseconds) {
    gate_->expired = 0;
    detail::store_release(&gate_->open, nanoseconds == 0 ? 1 : 0);
    Machine::hold(exec, gate_, nanoseconds);
  }

  const Buffer gate_memory_{
      detail::space_with(backend_of(Machine::space), detail::MemoryKind::pinned),
      sizeof(GateWords)};
  GateWords* gate_ = reinterpret_cast<GateWords*>(gate_memory_.data());
};

}  // namespace sluice::test

/// Each suite tests one ordering, and is one ctest test.
// NOLINTBEGIN(bugprone-macro-parentheses): it names a class
#define SLUICE_ORDERING(suite)                  \
  template <class Machine>                      \
  class suite : public FencingTest<Machine> {}; \
  TYPED_TEST_SUITE(suite, Machines, MachineName)
// NOLINTEND(bugprone-macro-parentheses)

/// A negative control omits the fence, and must see the stale value.
#define SLUICE_SKIP_WITHOUT_HAZARD() \
  if (const auto reason = TypeParam::why_no_hazard()) GTEST_SKIP() << *reason
