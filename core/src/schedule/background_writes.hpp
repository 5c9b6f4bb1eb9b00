#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

// Tracks the background writes whose outcome the program has not asked for yet. At a normal exit,
// Sluice finishes these writes and prints their failures. Opening a file first waits for the writes
// that replace it, which are called saves here.
namespace sluice::detail {

class Job;

/// `saved` is the file that the write will replace, or empty.
void track_background_write(const std::shared_ptr<Job>& job, const std::filesystem::path& saved);

/// Waits for the saves of `file` and, if it is a symbolic link, for the saves of its target.
void await_saves_of(const std::filesystem::path& file);
/// Waits for the saves of the files in `folder` whose names begin with `prefix`.
void await_saves_in(const std::filesystem::path& folder, std::string_view prefix);
/// Returns the unfinished saves of a file or in a folder, for a caller that does its own waiting.
[[nodiscard]] std::vector<std::shared_ptr<Job>> saves_of(
    const std::filesystem::path& file_or_folder);

}  // namespace sluice::detail
