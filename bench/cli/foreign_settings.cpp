// Removes the variables of Google Benchmark and Kokkos from the environment. Both libraries exit or
// abort on an invalid value, and Sluice's own options cover everything that the variables would
// set.

#include <algorithm>
#include <string_view>

namespace sluice::bench {
namespace {

bool is_foreign_setting(std::string_view setting) {
  // Keep the variables that attach a profiler, since users set them on purpose.
  if (setting.starts_with("KOKKOS_TOOLS_") || setting.starts_with("KOKKOS_PROFILE_LIBRARY="))
    return false;
  // V is Google Benchmark's verbosity, and `make V=1` exports it.
  return setting.starts_with("BENCHMARK_") || setting.starts_with("V=") ||
         setting.starts_with("KOKKOS_");
}

void drop_foreign_settings(int /*count*/, char** /*words*/, char** environment) {
  char** end = environment;
  while (*end != nullptr) ++end;
  std::fill(std::remove_if(environment, end, is_foreign_setting), end, nullptr);
}

// Google Benchmark reads its variables before main, and only .preinit_array runs earlier. The C
// library is not initialized by then, so unsetenv would not work.
[[gnu::used, gnu::section(".preinit_array")]] const auto before_all_libraries =
    &drop_foreign_settings;

}  // namespace
}  // namespace sluice::bench
