#pragma once

#include "execute/execution.hpp"

// The executors, one to a file; plan/plan.hpp says what each is for. They choose nothing. Each runs
// with the transfer's device current, and returns the receipt of its step.
namespace sluice::detail {

Receipt run_plain(Execution& execution, const Step& step, Probe& probe);
Receipt run_cpu_copy(Execution& execution, const Step& step, Probe& probe);
Receipt run_queued(Execution& execution, const Step& step, Probe& probe);
Receipt run_staged(Execution& execution, const Step& step, Probe& probe);
Receipt run_device_copy(Execution& execution, const Step& step, Probe& probe);
Receipt run_vendor(Execution& execution, const Step& step, Probe& probe);
Receipt run_each_range(Execution& execution, const Step& step, Probe& probe);

/// The vendor's handle of each drive, opened at the first call.
[[nodiscard]] const std::vector<VendorHandle>& vendor_files(StorageState& storage, Device device,
                                                            bool uncached);

}  // namespace sluice::detail
