#pragma once

#include "memory/vendor_io.hpp"

namespace sluice::detail {

/// Loads and initializes hipFile at the first call, so that programs start without the library.
VendorIo& hipfile_library();

}  // namespace sluice::detail
