#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace sluice::detail {

/// Returns the calling thread's id. glibc has `gettid` only from 2.30 on.
inline pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

}  // namespace sluice::detail
