#pragma once

#include <cstddef>
#include <span>
#include <string>

// DMA to a wrong address completes with success. The only way to check that data has arrived is to
// poison the destination first.
namespace sluice::detail::nvme {

/// Writes a poison pattern to both ends of `memory`, which a command is about to overwrite.
/// `memory` must be at least one block long.
void poison(std::span<std::byte> memory);
/// Throws `wrong_bytes` if a command has reported success, but `memory` shows that no data arrived.
/// Pass false for `all_ones_is_data` if valid data cannot consist only of 0xFF bytes.
void require_arrival(const std::string& controller, std::span<const std::byte> memory,
                     bool all_ones_is_data);

}  // namespace sluice::detail::nvme
