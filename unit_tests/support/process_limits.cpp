#include "support/process_limits.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

namespace sluice::test {

// Root is exempt from the thread limit, but no user can allocate a stack of this size.
NoMoreThreads::NoMoreThreads() {
  pthread_getattr_default_np(&usual_);
  pthread_attr_t greedy;
  pthread_attr_init(&greedy);
  pthread_attr_setstacksize(&greedy, std::size_t{1} << 60);
  pthread_setattr_default_np(&greedy);
}

NoMoreThreads::~NoMoreThreads() {
  pthread_setattr_default_np(&usual_);
  pthread_attr_destroy(&usual_);
}

LoweredLimit::LoweredLimit(int resource, rlim_t limit) : resource_(resource) {
  getrlimit(resource, &usual_);
  const rlimit lowered{limit, usual_.rlim_max};
  EXPECT_EQ(setrlimit(resource, &lowered), 0);
}
LoweredLimit::~LoweredLimit() { setrlimit(resource_, &usual_); }

NoMoreDescriptors::NoMoreDescriptors() {
  for (int fd = dup(STDERR_FILENO); fd >= 0; fd = dup(STDERR_FILENO)) taken_.push_back(fd);
}

NoMoreDescriptors::~NoMoreDescriptors() {
  for (const int fd : taken_) close(fd);
}

}  // namespace sluice::test
