#pragma once

#include <filesystem>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// Gives `file` the owner, group, mode and access control list of `old`, if `old` exists. Only root
/// can change a file's owner. If the owner or the group cannot be kept, nobody gains access as a
/// result.
void copy_access(const std::filesystem::path& old, const Descriptor& file);

}  // namespace sluice::detail
