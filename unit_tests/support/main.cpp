#include <gtest/gtest.h>

#include <algorithm>
#include <string_view>

#include "support/simulated_gpu.hpp"
#include "support/verdict.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (std::find(argv, argv + argc, std::string_view("--simulated-gpu")) != argv + argc) {
    sluice::test::SimulatedGpu::install();
    // New threads start on device 0, so using device 1 exposes a call that forgets to set the
    // device.
    sluice::test::SimulatedGpu::get()->set_device(1);
  }
  return sluice::test::verdict(RUN_ALL_TESTS());
}
