#pragma once

// Runs the fencing tests on the simulated GPU, where no kernel runs until a thread waits for it.

#include <algorithm>

#include "fencing/deferred_spaces.hpp"
#include "fencing/real_gpu.hpp"

namespace sluice::test {

struct LoneThread {
  [[nodiscard]] static int league_rank() { return 0; }
  [[nodiscard]] static int team_rank() { return 0; }
  [[nodiscard]] static int team_size() { return 1; }
  static void team_barrier() {}
  static void team_broadcast(std::uint64_t& /*word*/, int /*from*/) {}
};

template <Space memory>
struct Deferred {
  using Exec = DeferredExec;
  using View = DeferredView<memory>;
  static constexpr Space space = memory;

  static SimulatedGpu& gpu() { return *SimulatedGpu::get(); }
  static std::string name() { return "deferred-" + std::string(to_string(space)); }
  static View make_view(std::size_t size) { return {std::make_shared<Buffer>(space, size)}; }
  static Exec new_instance() { return {gpu().create_stream()}; }

  static void fill(const Exec& exec, const View& view, char value) {
    gpu().fill(view.data(), static_cast<std::byte>(value), view.size(), exec.stream);
  }

  static void copy(const Exec& exec, const View& to, const View& from) {
    gpu().copy(to.data(), from.data(), to.size(), exec.stream);
  }

  static void copy_by_a_new_kernel(const Exec& exec, const View& to, const View& from) {
    gpu().stall_all_calls_until_idle();
    copy(exec, to, from);
  }

  static void free(std::optional<Buffer>& buffer) {
    gpu().stall_all_calls_until_idle();
    buffer.reset();
  }

  using Ring = TileRing<char, Kokkos::HostSpace>;
  static void collect(const Exec& exec, const View& to, std::size_t first, const Ring::Tile& tile) {
    gpu().copy(to.data() + first, tile.data(), tile.size(), exec.stream);
  }

  static void read_in_kernel(const Exec& exec, const KernelIo& io, const View& view) {
    gpu().enqueue(exec.stream,
                  [io, tile = Kokkos::View<char*, Kokkos::HostSpace>(view.data(), view.size())] {
                    io.read(LoneThread{}, tile, 0);
                    return true;
                  });
  }

  static void read_through_cache(const Exec& exec, const CachedValues<char>& values,
                                 const View& view) {
    gpu().enqueue(exec.stream, [values, view] {
      values.read(view.data(), 0, view.size());
      return true;
    });
  }

  static void hold(const Exec& exec, GateWords* gate, std::uint64_t nanoseconds) {
    gpu().enqueue(exec.stream, [gate, end = detail::nanoseconds_now() + nanoseconds] {
      if (detail::load_acquire(&gate->open) != 0) return true;
      if (detail::nanoseconds_now() < end) return false;
      detail::store_release(&gate->expired, 1);
      return true;
    });
  }

  static Bytes look(const View& view) { return gpu().look(view.data(), view.size()); }
  static std::optional<std::string> why_no_hazard() { return std::nullopt; }
};

}  // namespace sluice::test
