#pragma once

#include <sluice/core.hpp>

#include "base/sizes.hpp"

namespace sluice::bench {

/// Reads `range` of `target` back into poisoned memory in `space`, by another path than `written`
/// and from the drive where that is possible. Throws unless it equals the start of `input`.
void verify_written(const Storage& target, detail::Extent range, const Storage& input, Space space,
                    Path written);

}  // namespace sluice::bench
