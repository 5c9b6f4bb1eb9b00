// Checks of what each GPU runtime can do.

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "doctor/judge/checks.hpp"

namespace sluice::bench::doctor {
namespace {

std::optional<std::pair<int, int>> major_and_minor(const std::string& version) {
  std::pair<int, int> numbers;
  char dot = 0;
  if (std::istringstream(version) >> numbers.first >> dot >> numbers.second) return numbers;
  return std::nullopt;
}

Verdict judge_start(const RuntimeFacts& runtime, const PciTree& tree) {
  const auto gpus = tree.all(Role::gpu);
  const auto is_its = [&](const PciNode* gpu) { return gpu->backend == runtime.backend; };
  const bool has_gpu = !runtime.module_version.empty() ||
                       (!tree.is_recorded && std::any_of(gpus.begin(), gpus.end(), is_its));
  if (!has_gpu && runtime.start.outcome == Outcome::refused)
    return {Status::skipped, runtime.start.error};
  return verdict_of_failure(
      runtime.start,
      runtime.backend == Backend::cuda
          ? "build Sluice with a CUDA toolkit no newer than what 'nvidia-smi' shows; "
            "check CUDA_VISIBLE_DEVICES, and that a container has /dev/nvidia*"
          : "build Sluice with ROCm; check HIP_VISIBLE_DEVICES, and that this user may "
            "open /dev/kfd (the group 'render')");
}

Verdict judge_versions(const RuntimeFacts& runtime) {
  const detail::DeviceInfo& device = runtime.devices.at(0);
  const std::string module = runtime.module_version.empty() ? "" : " " + runtime.module_version;
  const auto served = major_and_minor(device.driver_version);
  const auto wanted = major_and_minor(device.runtime_version);
  // HIP reports its own version as the driver's version.
  if (runtime.backend == Backend::hip || !served || !wanted) {
    return {
        Status::unknown,
        fmt::format("the runtime {} starts, but does not tell which versions the driver{} serves",
                    device.runtime_version, module),
        "compare both with the vendor's table of compatible versions"};
  }
  const std::string detail = fmt::format("the driver{} serves up to {}, and the runtime is {}",
                                         module, device.driver_version, device.runtime_version);
  if (*served >= *wanted) return {Status::ok, detail};
  return {Status::warning, detail + ", so newer calls, and kernels that come as PTX, fail",
          "update the driver, or build with the toolkit " + device.driver_version};
}

Verdict judge_dma_buf(const RuntimeFacts& runtime) {
  if (runtime.dma_buf.worked()) return {Status::ok, "device memory was exported as a dma-buf"};
  return verdict_of_failure(
      runtime.dma_buf,
      fmt::format("for the route p2p, install {}; 'staged' needs no dma-buf",
                  runtime.backend == Backend::cuda
                      ? "NVIDIA's open kernel modules, on a GPU with GPUDirect RDMA"
                      : "a ROCm that has hsa_amd_portable_export_dmabuf"));
}

Verdict judge_managed(const RuntimeFacts& runtime) {
  if (!runtime.managed.worked())
    return verdict_of_failure(runtime.managed, "use device or pinned memory");
  if (runtime.concurrent_managed_access)
    return {Status::ok, "the runtime says that the host may touch it while kernels run"};
  return {Status::warning,
          "the host may not touch it while any kernel runs, so each request waits for the whole "
          "device",
          "use device memory where reads should overlap kernels"};
}

Verdict judge_array_kernels(const RuntimeFacts& runtime) {
  if (runtime.array_kernels.worked())
    return {Status::ok, "they gave the same results as the host's code on a sample"};
  return verdict_of_failure(
      runtime.array_kernels,
      "build Sluice with kernels for this GPU; until then the CPU does their work");
}

Verdict judge_doorbells(const RuntimeFacts& runtime) {
  if (runtime.doorbells.worked())
    return {Status::ok, "the target's doorbells were mapped for the GPU; no kernel rang them"};
  if (runtime.doorbells.outcome != Outcome::untried) {
    return verdict_of_failure(
        runtime.doorbells,
        "run as root (on AMD, use amdgpu-dkms), or let the host issue the reads, with read_batch");
  }
  return {Status::unknown, "not tried: that takes a drive which Sluice has opened, and root",
          "run 'sudo sluice doctor nvme:ADDRESS' on a drive that 'sluice bind' has handed over"};
}

}  // namespace

void check_gpus(const Examination& seen, Checks& checks) {
  for (const RuntimeFacts& runtime : seen.runtimes) {
    checks.push_back(
        {"driver", std::string(to_string(runtime.backend)),
         runtime.start.worked() ? judge_versions(runtime) : judge_start(runtime, seen.tree)});
  }
  const auto check_each = [&](const char* name, Verdict (*judge_one)(const RuntimeFacts&)) {
    for (const RuntimeFacts& runtime : seen.runtimes) {
      if (runtime.start.worked())
        checks.push_back({name, std::string(to_string(runtime.backend)), judge_one(runtime)});
    }
    if (checks.back().name != name)
      checks.push_back({name, "", {Status::skipped, "no GPU runtime starts"}});
  };
  check_each("dma-buf", judge_dma_buf);
  check_each("managed-memory", judge_managed);
  check_each("array-kernels", judge_array_kernels);
  check_each("doorbells", judge_doorbells);
}

}  // namespace sluice::bench::doctor
