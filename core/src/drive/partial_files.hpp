#pragma once

#include <filesystem>

#include "base/descriptor.hpp"

// A new file has a hidden name for a moment in `commit()` or, on a file system without O_TMPFILE,
// all along. Its writer keeps a lock on it, so a later one can tell what a killed process has left.
namespace sluice::detail {

[[nodiscard]] std::filesystem::path fresh_partial_name(const std::filesystem::path& folder);

[[nodiscard]] bool is_partial_name(std::string_view name);

/// Marks an open file as being written, until the process ends or the mark is taken off.
void set_in_use(const Descriptor& file, bool is_in_use);

/// Removes the partial files whose writers have died, as far as this user may.
void clear_partial_files(const std::filesystem::path& folder);

}  // namespace sluice::detail
