// Forwards the CUDA driver calls that Kokkos makes to libcuda, which is loaded at the first call.

#include <cuda.h>
#include <dlfcn.h>

namespace {

template <class... Arguments>
CUresult call_driver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = driver == nullptr ? nullptr : dlsym(driver, name);
  if (function == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  return reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

// __func__ is the name after cuda.h's macros, such as cuCtxPushCurrent_v2. The symbols are hidden,
// so that other libraries still bind to the real driver.
#define SLUICE_HIDDEN extern "C" __attribute__((visibility("hidden")))

SLUICE_HIDDEN CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call_driver(__func__, stream, context);
}
SLUICE_HIDDEN CUresult cuCtxPushCurrent(CUcontext context) {
  return call_driver(__func__, context);
}
SLUICE_HIDDEN CUresult cuCtxGetDevice(CUdevice* device) { return call_driver(__func__, device); }
