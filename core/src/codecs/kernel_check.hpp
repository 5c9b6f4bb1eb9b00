#pragma once

#include "codecs/device_stages.hpp"

namespace sluice::detail {

/// Runs every stage on a small sample, on the device and on the host. Throws `wrong_bytes` if the
/// results differ, since no test has run on most of the GPUs that the kernels compile for.
void require_same_as_host(Device device, const DeviceStages& stages);

}  // namespace sluice::detail
