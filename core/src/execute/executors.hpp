#pragma once

#include "execute/execution.hpp"

// The executors, one per file. plan/plan.hpp describes each of them. An executor makes no choice of
// route. It runs with the transfer's device current, and returns the receipt of its step.
namespace sluice::detail {

Receipt run_plain(Execution& execution, const Step& step, Probe& probe);
Receipt run_cpu_copy(Execution& execution, const Step& step, Probe& probe);
Receipt run_queued(Execution& execution, const Step& step, Probe& probe);
Receipt run_staged(Execution& execution, const Step& step, Probe& probe);
Receipt run_device_copy(Execution& execution, const Step& step, Probe& probe);
Receipt run_vendor(Execution& execution, const Step& step, Probe& probe);
Receipt run_each_range(Execution& execution, const Step& step, Probe& probe);

/// Returns the vendor library's handle for each drive. The first call opens the handles.
[[nodiscard]] const std::vector<VendorHandle>& vendor_files(StorageState& storage, Device device,
                                                            bool uncached);

}  // namespace sluice::detail
