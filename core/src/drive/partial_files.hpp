#pragma once

#include <filesystem>
#include <optional>

#include "base/descriptor.hpp"

// A partial file is a new file under a hidden name. It has that name briefly during `commit()`, or
// from the start on a file system without O_TMPFILE. The writer holds a lock on the file, so that a
// later writer can recognize the files that a killed process has left behind.
namespace sluice::detail {

/// Returns an unused hidden name in the folder of `destination`.
[[nodiscard]] std::filesystem::path fresh_partial_name(const std::filesystem::path& destination);
/// Returns the prefix of the destination's name that is encoded in a partial file's name. Returns
/// nothing if `name` is not the name of a partial file.
[[nodiscard]] std::optional<std::string_view> destination_of_partial(std::string_view name);

/// Sets or clears the lock that marks an open file as being written. The lock ends with the
/// process.
void set_in_use(const Descriptor& file, bool is_in_use);
/// Whether a writer holds the lock. Also returns true if that cannot be determined.
[[nodiscard]] bool is_in_use(const std::filesystem::path& partial);

/// Removes the partial files whose writers have died, as far as this user may.
void clear_partial_files(const std::filesystem::path& folder);

}  // namespace sluice::detail
