#include "kernels/busy_loop.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>

#include <sluice/error.hpp>
#include <sluice/kokkos/interop.hpp>

// Not in an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::bench {

KOKKOS_INLINE_FUNCTION std::uint32_t hashed(std::uint32_t value) {
  for (int round = 0; round < 16384; ++round) value = (value ^ (value >> 15)) * 0x2c1b3c6dU + 1;
  return value;
}

template <class Exec>
class HashLoop final : public BusyLoop {
 public:
  void step() override {
    const auto values = values_;
    Kokkos::parallel_for(
        "sluice bench: a step", Kokkos::RangePolicy<Exec>(0, values.size()),
        KOKKOS_LAMBDA(std::size_t place) { values(place) = hashed(values(place)); });
    detail::fence(Exec(), "sluice bench: a step's end");
    ++unchecked_steps_;
  }

  void check() override {
    for (; unchecked_steps_ > 0; --unchecked_steps_) expected_ = hashed(expected_);
    const auto found = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), values_);
    if (std::count(found.data(), found.data() + found.size(), expected_) != std::ssize(found))
      throw Error(ErrorKind::wrong_bytes, "the loop beside the save has a wrong result");
  }

 private:
  Kokkos::View<std::uint32_t*, Exec> values_{"values",
                                             std::max<std::size_t>(Exec().concurrency(), 16)};
  std::uint32_t expected_ = 0;
  std::uint64_t unchecked_steps_ = 0;
};

std::unique_ptr<BusyLoop> make_busy_loop(Space space) {
  if (space == Space::host) return std::make_unique<HashLoop<Kokkos::DefaultHostExecutionSpace>>();
  return std::make_unique<HashLoop<Kokkos::DefaultExecutionSpace>>();
}

}  // namespace sluice::bench
