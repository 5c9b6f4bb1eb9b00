#pragma once

#include <cstddef>
#include <span>
#include <string>

// DMA to a wrong address completes with success, so only poisoned memory proves anything.
namespace sluice::detail::nvme {

/// Marks both ends of memory, a block or more, that a command is to overwrite.
void poison(std::span<std::byte> memory);
/// Throws if `memory` shows that the command's success was a lie. `all_ones_is_data` is false
/// for structures that cannot consist of 0xFF.
void require_arrival(const std::string& controller, std::span<const std::byte> memory,
                     bool all_ones_is_data);

}  // namespace sluice::detail::nvme
