#pragma once

#include <filesystem>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// Gives `file` the owner, group, mode and access control list of `old`, if that exists. Only root
/// can give a file away; where the owner or the group has to change, nobody gains access by it.
void copy_access(const std::filesystem::path& old, const Descriptor& file);

}  // namespace sluice::detail
