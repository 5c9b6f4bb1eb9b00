#pragma once

#include "memory/vendor_io.hpp"

namespace sluice::detail {

/// Loads and initializes cuFile at the first call, so that programs start without the library.
VendorIo& cufile_library();

}  // namespace sluice::detail
