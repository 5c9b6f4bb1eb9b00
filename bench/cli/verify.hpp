#pragma once

#include <sluice/core.hpp>

#include "base/sizes.hpp"

namespace sluice::bench {

/// Reads `range` of `target` back into poisoned memory in `space`. Where possible, the read comes
/// from the drive and takes a path other than `written`. Throws `wrong_bytes` unless the bytes
/// equal the start of `input`.
void verify_written(const Storage& target, detail::Extent range, const Storage& input, Space space,
                    Path written);

}  // namespace sluice::bench
