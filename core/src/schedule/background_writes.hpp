#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

// The writes whose outcome the program has yet to ask for. A normal exit finishes them and prints
// their failures, and whoever opens a file first waits for those that replace it.
namespace sluice::detail {

class Job;

/// `saved` is the file that the write replaces once it is complete, or empty.
void track_background_write(const std::shared_ptr<Job>& job, const std::filesystem::path& saved);

/// Also of the file behind that name, if it is a symbolic link.
void await_saves_of(const std::filesystem::path& file);
/// Of the files in a folder whose names begin with `prefix`.
void await_saves_in(const std::filesystem::path& folder, std::string_view prefix);
/// The saves that those two would wait for, for a caller that waits by itself.
[[nodiscard]] std::vector<std::shared_ptr<Job>> saves_of(
    const std::filesystem::path& file_or_folder);

}  // namespace sluice::detail
