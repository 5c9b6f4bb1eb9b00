#pragma once

#include <sys/stat.h>

#include <string>

#include "base/fail.hpp"
#include "storage/target_name.hpp"

namespace sluice::bench {

/// Throws `invalid_argument` if the two names refer to the same file, which `option` would then
/// destroy.
inline void require_distinct(const std::string& target, const std::string& other,
                             const char* option) {
  struct stat first {};
  struct stat second {};
  if (stat(detail::TargetName(target).file.c_str(), &first) != 0 ||
      stat(detail::TargetName(other).file.c_str(), &second) != 0)
    return;
  const bool same = S_ISBLK(first.st_mode) && S_ISBLK(second.st_mode)
                        ? first.st_rdev == second.st_rdev
                        : first.st_dev == second.st_dev && first.st_ino == second.st_ino;
  if (same) detail::fail(ErrorKind::invalid_argument, "{} {} is the target itself", option, other);
}

}  // namespace sluice::bench
