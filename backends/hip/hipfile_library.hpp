#pragma once

#include "memory/vendor_io.hpp"

namespace sluice::detail {

/// Loads and opens hipFile at first use, so that no program needs it in order to start.
VendorIo& hipfile_library();

}  // namespace sluice::detail
