#include <gtest/gtest.h>

#include <Kokkos_Core.hpp>

#include <sluice/sluice.hpp>

#include "support/verdict.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // A GPU-enabled Kokkos aborts if it finds no device.
  constexpr auto space = sluice::space_v<Kokkos::DefaultExecutionSpace::memory_space>;
  if (const auto reason = sluice::why_unavailable(space)) {
    std::printf("SKIPPED: %s\n", reason->c_str());
    return sluice::test::skipped;
  }
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return sluice::test::verdict(RUN_ALL_TESTS());
}
