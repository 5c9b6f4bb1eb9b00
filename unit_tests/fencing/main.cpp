#include <gtest/gtest.h>

#include <Kokkos_Core.hpp>
#include <cstdio>

#include <sluice/sluice.hpp>

#include "fencing/tools_recorder.hpp"
#include "harness/machine.hpp"
#include "support/simulated_gpu.hpp"
#include "support/verdict.hpp"

int main(int argc, char** argv) {
  using namespace sluice;
  testing::InitGoogleTest(&argc, argv);
  constexpr Space space = space_v<Kokkos::DefaultExecutionSpace::memory_space>;
  // A GPU-enabled Kokkos aborts if it finds no device.
  if (const auto reason = why_unavailable(space)) {
    std::printf("SKIPPED: %s\n", reason->c_str());
    return test::skipped;
  }
  // A result holds for one driver and one configuration, so the output records both.
  for (const auto& [key, value] : bench::describe_machine({space})) {
    testing::Test::RecordProperty(key, value);
    std::printf("%s: %s\n", key.c_str(), value.c_str());
  }
  if (space == Space::host) {
    test::SimulatedGpu::install();
    test::SimulatedGpu::get()->cpu_reaches_all_memory = true;
  }
  test::ToolsRecorder::watch_global_fences();
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return test::verdict(RUN_ALL_TESTS());
}
