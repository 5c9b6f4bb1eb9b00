// Kokkos Kernels can pull in OpenBLAS, whose threads start before main. Under a memory limit they
// retry their allocations forever, and exit waits for them. Sluice does not need these threads, but
// only an environment variable can prevent them. So the program re-executes itself with that
// variable set.

#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace sluice::bench {
namespace {

bool has_memory_limit() {
  rlimit data{};
  rlimit addresses{};
  return getrlimit(RLIMIT_DATA, &data) == 0 && getrlimit(RLIMIT_AS, &addresses) == 0 &&
         (data.rlim_cur != RLIM_INFINITY || addresses.rlim_cur != RLIM_INFINITY);
}

// NOLINTBEGIN(concurrency-mt-unsafe): those threads leave the environment alone
[[gnu::constructor]] void restart_without_blas_threads(int /*count*/, char** words) {
  constexpr const char* setting = "OPENBLAS_NUM_THREADS";
  if (!has_memory_limit() || dlsym(RTLD_DEFAULT, "openblas_get_num_threads") == nullptr) return;
  if (const char* now = std::getenv(setting); now != nullptr && std::string_view(now) == "1")
    return;
  std::error_code ignored;
  if (setenv(setting, "1", 1) == 0)
    execv(std::filesystem::read_symlink("/proc/self/exe", ignored).c_str(), words);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace sluice::bench
