#pragma once

#include <pthread.h>
#include <sys/resource.h>

#include <vector>

namespace sluice::test {

/// Makes thread creation fail during this object's lifetime, even for root.
class NoMoreThreads {
 public:
  NoMoreThreads();
  NoMoreThreads(const NoMoreThreads&) = delete;
  NoMoreThreads& operator=(const NoMoreThreads&) = delete;
  ~NoMoreThreads();

 private:
  pthread_attr_t usual_{};
};

/// Lowers one of the process's soft limits during this object's lifetime.
class LoweredLimit {
 public:
  LoweredLimit(int resource, rlim_t limit);
  LoweredLimit(const LoweredLimit&) = delete;
  LoweredLimit& operator=(const LoweredLimit&) = delete;
  ~LoweredLimit();

 private:
  int resource_;
  rlimit usual_{};
};

/// Occupies every free descriptor during this object's lifetime. A limit of 0 would also make each
/// poll() fail, which breaks CUDA permanently.
class NoMoreDescriptors {
 public:
  NoMoreDescriptors();
  NoMoreDescriptors(const NoMoreDescriptors&) = delete;
  NoMoreDescriptors& operator=(const NoMoreDescriptors&) = delete;
  ~NoMoreDescriptors();

 private:
  LoweredLimit limit_{RLIMIT_NOFILE, 256};
  std::vector<int> taken_;
};

}  // namespace sluice::test
