#pragma once

#include <filesystem>
#include <optional>

#include "base/descriptor.hpp"

// A new file has a hidden name for a moment in `commit()` or, on a file system without O_TMPFILE,
// all along. Its writer keeps a lock on it, so a later one can tell what a killed process has left.
namespace sluice::detail {

/// In the same folder, for a file that is to become `destination`.
[[nodiscard]] std::filesystem::path fresh_partial_name(const std::filesystem::path& destination);
/// How the name begins that a partial file was to get, as far as its own name tells. Nothing for a
/// name of another kind.
[[nodiscard]] std::optional<std::string_view> destination_of_partial(std::string_view name);

/// Marks an open file as being written, until the process ends or the mark is taken off.
void set_in_use(const Descriptor& file, bool is_in_use);
/// Also true if that cannot be told.
[[nodiscard]] bool is_in_use(const std::filesystem::path& partial);

/// Removes the partial files whose writers have died, as far as this user may.
void clear_partial_files(const std::filesystem::path& folder);

}  // namespace sluice::detail
