#include "memory/runtime.hpp"

#include <array>
#include <atomic>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

constexpr const char* no_export = "this runtime cannot export memory as a dma-buf";

std::atomic<Runtime*>& stand_in(Backend backend) {
  static std::array<std::atomic<Runtime*>, 3> stand_ins;
  return stand_ins.at(static_cast<std::size_t>(backend));
}

}  // namespace

void Runtime::require_export() { fail(ErrorKind::unavailable, "{}", no_export); }

DmaBuf Runtime::export_memory(void* /*pages*/, std::size_t /*size*/) {
  fail(ErrorKind::unavailable, "{}", no_export);
}

VendorIo& Runtime::vendor_io() { fail(ErrorKind::unavailable, "cuFile serves CUDA spaces only"); }

Runtime& runtime_of(Backend backend) {
  Runtime* runtime = stand_in(backend);
  return runtime != nullptr ? *runtime : built_in_runtime(backend);
}

void set_stand_in(Backend backend, Runtime& runtime) { stand_in(backend) = &runtime; }

}  // namespace sluice::detail
