#pragma once

#include <filesystem>
#include <set>
#include <string>

// Files that are named by a step, as those of a checkpoint and of a series are.
namespace sluice::detail {

/// As in `step-0000000040.h5`, for the prefix `step-`.
[[nodiscard]] std::string step_file_name(std::string_view prefix, std::uint64_t step);
/// Of all entries that have such a name.
[[nodiscard]] std::set<std::uint64_t> steps_in(const std::filesystem::path& folder,
                                               std::string_view prefix);

/// Makes a folder and those above it, if they are missing.
void create_durably(const std::filesystem::path& folder);
/// Has a network file system forget which names it has found there, and which not.
void refresh_folder(const std::filesystem::path& folder);

}  // namespace sluice::detail
