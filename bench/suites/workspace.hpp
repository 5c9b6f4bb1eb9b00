#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>

#include <sluice/buffer.hpp>

#include "harness/inspector.hpp"
#include "kernels/kokkos_runtime.hpp"

namespace sluice::bench {

/// Buffers that consecutive rows share, because allocating them takes longer than measuring a row.
class Workspace {
 public:
  /// A buffer of at least `size` bytes that nobody else holds.
  [[nodiscard]] std::shared_ptr<Buffer> buffer(Space space, std::size_t size);
  [[nodiscard]] Inspector& inspector(Space space);
  /// Returns a new seed each time, so that a write cannot pass its check with the bytes of an
  /// earlier write.
  [[nodiscard]] std::uint64_t fresh_seed() { return ++seeds_; }
  void start_kokkos() {
    if (!kokkos_) kokkos_.emplace();
  }

 private:
  /// Frees idle buffers under a container's memory limit. Throws `unavailable` if touching the new
  /// buffer could get the process killed.
  void make_room_in_container(Space space, std::size_t size);

  std::optional<KokkosRuntime> kokkos_;
  std::list<std::shared_ptr<Buffer>> recent_;
  std::map<Space, Inspector> inspectors_;
  std::uint64_t seeds_ = std::random_device{}() * (std::uint64_t{1} << 32);
};

}  // namespace sluice::bench
