#pragma once

#include "memory/vendor_io.hpp"

namespace sluice::detail {

/// Loads and opens cuFile at first use, so that no program needs it in order to start.
VendorIo& cufile_library();

}  // namespace sluice::detail
