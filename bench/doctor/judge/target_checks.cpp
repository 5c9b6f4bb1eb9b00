// Checks of the target, and of the trial reads from it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "doctor/judge/checks.hpp"
#include "harness/size_text.hpp"

namespace sluice::bench::doctor {
namespace {

Verdict verdict_without_target() {
  return {Status::unknown, "not tried, as the target cannot be used", "see the check 'target'"};
}

Verdict judge_opening(const TargetFacts& target) {
  if (!target.open.worked()) {
    return verdict_of_failure(
        target.open,
        target.is_controller
            ? "for nvme:, hand the drive over with 'sudo sluice bind' (docs/nvme.md has "
              "the steps); for emulated:, name a file that this user may read"
            : "name a file or a block device that this user may read, or a directory "
              "that has room for a scratch file");
  }
  const std::string detail =
      fmt::format("{}, on {}", target.description,
                  target.drives.empty() ? "no PCI device that sysfs names"
                                        : fmt::format("{}", fmt::join(target.drives, ", ")));
  if (target.default_error.empty()) return {Status::ok, detail};
  return {Status::warning,
          fmt::format("{}, since the current directory takes no scratch file ({})", detail,
                      target.default_error),
          "name a file or a directory on the drive in question"};
}

Verdict judge_o_direct(const TargetFacts& target) {
  if (target.is_controller) return {Status::skipped, "a controller is not read through O_DIRECT"};
  if (!target.open.worked()) return verdict_without_target();
  if (!target.o_direct.worked())
    return verdict_of_failure(target.o_direct,
                              "keep the data on a drive's file system, such as ext4 or XFS");
  const std::string detail =
      fmt::format("Sluice aligns addresses to {} bytes, and offsets and sizes to {}",
                  target.alignment.memory, target.alignment.block);
  if (target.o_direct_is_proven) return {Status::ok, detail};
  return {Status::unknown,
          "this file system takes O_DIRECT, but may serve it from a cache, so the route is "
          "direct-unproven; " +
              detail,
          "the route is proven on ext4, XFS, f2fs and block devices, and for uncompressed reads on "
          "btrfs"};
}

Verdict judge_cufile(const TargetFacts& target, const std::vector<RuntimeFacts>& runtimes) {
  const auto has_cuda = [](const RuntimeFacts& runtime) {
    return runtime.backend == Backend::cuda && runtime.start.worked();
  };
  if (std::none_of(runtimes.begin(), runtimes.end(), has_cuda))
    return {Status::skipped, "CUDA does not start"};
  if (target.is_controller) return {Status::skipped, "cuFile does not read controllers"};
  if (!target.open.worked()) return verdict_without_target();
  const PathTrial& trial = *std::find_if(target.paths.begin(), target.paths.end(), [](auto& each) {
    return each.path == Path::cufile && each.space == Space::cuda;
  });
  if (!trial.attempt.worked()) {
    return verdict_of_failure(
        trial.attempt,
        target.cufile_has_direct_driver.has_value()
            ? "keep the data on ext4 or XFS, and give a container the host's /run/udev"
            : "install libcufile where the loader finds it, and build with its header");
  }
  if (!trial.route)
    return {Status::unknown, "cuFile takes the target, which is empty", "name one that has bytes"};
  if (trial.route == Route::gds) return {Status::ok, "cuFile counted only direct transfers"};
  if (trial.route != Route::cufile_compat) {
    return {Status::unknown, "cuFile has a direct driver, but did not count how it read",
            "install cuFile 1.15 or newer, and build with its header"};
  }
  if (target.cufile_has_direct_driver.value_or(false)) {
    return {Status::warning,
            "compatibility mode: cuFile has a direct driver, but bounced this target's bytes",
            "'gdscheck -p' lists what it serves directly; see CUFILE_FORCE_COMPAT_MODE too"};
  }
  return {Status::warning,
          "compatibility mode: with no driver for direct transfers, cuFile bounces every byte",
          "install nvidia-fs, or set use_pci_p2pdma in /etc/cufile.json; or use 'staged'"};
}

Verdict judge_transfers(const TargetFacts& target) {
  if (!target.open.worked()) return verdict_without_target();
  std::vector<const PathTrial*> broken;
  unsigned right = 0;
  for (const PathTrial& trial : target.paths) {
    if (trial.attempt.outcome == Outcome::broke) broken.push_back(&trial);
    if (trial.route) ++right;
  }
  if (!broken.empty()) {
    const PathTrial& first = *broken.front();
    return {Status::failed,
            fmt::format("{} of the reads failed, first {} into {}: {}", broken.size(),
                        to_string(first.path), to_string(first.space), first.attempt.error),
            "look for drive, IOMMU and GPU errors in 'sudo dmesg', and make sure that nothing was "
            "writing to the target"};
  }
  if (right != 0) {
    return {Status::ok, fmt::format("{} reads of {} into poisoned memory gave the right bytes",
                                    right, size_text(target.trial_bytes))};
  }
  if (target.trial_bytes != 0)
    return {Status::warning, "no path is available", "see the reason of each"};
  return {Status::unknown, "the target is empty, so the paths were asked and not tried",
          "name a target that has bytes, or a directory"};
}

}  // namespace

void check_target(const Examination& seen, Checks& checks) {
  checks.push_back({"target", "", judge_opening(seen.target)});
  checks.push_back({"o-direct", "", judge_o_direct(seen.target)});
  checks.push_back({"cufile", "", judge_cufile(seen.target, seen.runtimes)});
  checks.push_back({"transfers", "", judge_transfers(seen.target)});
}

}  // namespace sluice::bench::doctor
