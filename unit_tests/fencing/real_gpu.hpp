#pragma once

// Runs the fencing tests on real Kokkos spaces. `fencing_test.hpp` describes the `Machine`
// interface.

#include <Kokkos_Core.hpp>
#include <optional>
#include <string>

#include <sluice/sluice.hpp>

#include "memory/copy_stream.hpp"
#include "support/files.hpp"

namespace sluice::test {

/// Two words that a kernel and the host both see.
struct GateWords {
  std::uint32_t open;
  std::uint32_t expired;
};

template <class ExecSpace, class Memory>
struct Real {
  using Exec = ExecSpace;
  using View = Kokkos::View<char*, Memory>;
  static constexpr Space space = space_v<Memory>;
  static constexpr bool is_synchronous = space == Space::host;

  static std::string name() { return std::string(to_string(space)); }
  static View make_view(std::size_t size) { return View("view", size); }

  /// On a GPU, the new instance has its own stream.
  static Exec new_instance() {
#if KOKKOS_VERSION >= 30500
    if constexpr (!is_synchronous) return Kokkos::Experimental::partition_space(Exec(), 1, 1)[0];
#endif
    return Exec();
  }

  static void fill(const Exec& exec, const View& view, char value) {
    Kokkos::parallel_for(
        "fill", Kokkos::RangePolicy<Exec>(exec, 0, view.size()),
        KOKKOS_LAMBDA(std::size_t i) { view(i) = value; });
  }

  static void copy(const Exec& exec, const View& to, const View& from) {
    Kokkos::parallel_for(
        "copy", Kokkos::RangePolicy<Exec>(exec, 0, to.size()),
        KOKKOS_LAMBDA(std::size_t i) { to(i) = from(i); });
  }

  /// Only one test launches this kernel. CUDA loads a kernel at its first launch, which may block.
  static void copy_by_a_new_kernel(const Exec& exec, const View& to, const View& from) {
    Kokkos::parallel_for(
        "new", Kokkos::RangePolicy<Exec>(exec, 0, to.size()),
        KOKKOS_LAMBDA(std::size_t i) { to(to.size() - 1 - i) = from(to.size() - 1 - i); });
  }

  static void free(std::optional<Buffer>& buffer) { buffer.reset(); }

  using Ring = TileRing<char, Memory>;
  static void collect(const Exec& exec, const View& to, std::size_t first, const View& tile) {
    copy(exec, Kokkos::subview(to, std::make_pair(first, first + tile.size())), tile);
  }

  static void read_in_kernel(const Exec& exec, const KernelIo& io, const View& view) {
    using Policy = Kokkos::TeamPolicy<Exec>;
    Kokkos::parallel_for(
        "read", Policy(exec, 1, is_synchronous ? 1 : 64),
        KOKKOS_LAMBDA(const typename Policy::member_type& team) { io.read(team, view, 0); });
  }

  static void read_through_cache(const Exec& exec, const CachedValues<char>& values,
                                 const View& view) {
    Kokkos::parallel_for(
        "look up", Kokkos::RangePolicy<Exec>(exec, 0, view.size()),
        KOKKOS_LAMBDA(std::size_t i) { view(i) = values(i); });
  }

  /// Blocks all later work on `exec` until the gate opens or times out.
  static void hold(const Exec& exec, GateWords* gate, std::uint64_t nanoseconds) {
    Kokkos::parallel_for(
        "gate", Kokkos::RangePolicy<Exec>(exec, 0, 1), KOKKOS_LAMBDA(int) {
          for (detail::SpinWait spin(nanoseconds); detail::load_acquire(&gate->open) == 0;) {
            if (!spin.pause()) return detail::store_release(&gate->expired, 1);
          }
        });
  }

  /// Returns the View's current contents, without waiting for any kernel.
  static Bytes look(const View& view) {
    if (detail::kind_of(space) != detail::MemoryKind::device) return {view.data(), view.size()};
    Bytes bytes(view.size(), 0);
    detail::copy_and_wait(detail::Device::current(backend_of(space)), bytes.data(), view.data(),
                          view.size());
    return bytes;
  }

  static std::optional<std::string> why_no_hazard() {
    if (is_synchronous) return "this backend's kernels have ended when their launch returns";
    const auto device = detail::Device::current(backend_of(space));
    if (detail::kind_of(space) == detail::MemoryKind::managed &&
        !device.runtime->has_concurrent_managed_access(device.index))
      return "without concurrent managed access, a look beside a kernel would crash";
    static const bool launches_block = [] { return gate_expires_in_launch(); }();
    if (launches_block) return "launches block here, as with CUDA_LAUNCH_BLOCKING=1";
    return std::nullopt;
  }

  static bool gate_expires_in_launch() {
    const Buffer words(detail::space_with(backend_of(space), detail::MemoryKind::pinned),
                       sizeof(GateWords));
    auto* gate = new (words.data()) GateWords{};
    hold(Exec(), gate, 200'000'000);
    const bool expired = detail::load_acquire(&gate->expired) != 0;
    detail::store_release(&gate->open, 1);
    Exec().fence();
    return expired;
  }
};

}  // namespace sluice::test
