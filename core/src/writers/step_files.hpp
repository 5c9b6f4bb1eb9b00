#pragma once

#include <filesystem>
#include <set>
#include <string>

// Files that are named after a step, as in a checkpoint folder or a series.
namespace sluice::detail {

/// For example `step-0000000040.h5`, for the prefix `step-` and step 40.
[[nodiscard]] std::string step_file_name(std::string_view prefix, std::uint64_t step);
/// The steps of all entries in `folder` that have such a name.
[[nodiscard]] std::set<std::uint64_t> steps_in(const std::filesystem::path& folder,
                                               std::string_view prefix);

/// Creates a folder and its missing parents, and syncs each new entry to disk.
void create_durably(const std::filesystem::path& folder);
/// Makes a network file system revalidate its cached positive and negative lookups in the folder.
void refresh_folder(const std::filesystem::path& folder);

}  // namespace sluice::detail
