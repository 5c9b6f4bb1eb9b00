// The list of backends. To add a backend, add its folder, and a case in `built_in_runtime`.

#include "backends.hpp"

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

/// Starts a runtime once, and also remembers a failure to start. The runtime is never destroyed, so
/// that the program's static objects can still free their memory.
template <std::unique_ptr<Runtime> (*start)()>
Runtime& started() {
  static Runtime* runtime = nullptr;
  static const auto refusal = unavailable_reason([] {
    const StdioReservation taken;
    runtime = start().release();
  });
  if (runtime == nullptr) throw Error(ErrorKind::unavailable, *refusal);
  return *runtime;
}

/// The host runtime starts with the program, so that no fork can interrupt its initialization.
[[maybe_unused]] const Runtime& host_runtime = started<start_host_runtime>();

}  // namespace

Runtime& built_in_runtime(Backend backend) {
  switch (backend) {
    case Backend::host:
      return started<start_host_runtime>();
// HIP over CUDA replaces the CUDA backend, since both would claim the same memory.
#if defined(SLUICE_WITH_CUDA) && !defined(__HIP_PLATFORM_NVIDIA__)
    case Backend::cuda: return started<start_cuda_runtime>();
#endif
#ifdef SLUICE_WITH_HIP
    case Backend::hip: return started<start_hip_runtime>();
#endif
    default:
      fail(ErrorKind::unavailable, "Sluice was built without the {} backend", to_string(backend));
  }
}

}  // namespace sluice::detail
