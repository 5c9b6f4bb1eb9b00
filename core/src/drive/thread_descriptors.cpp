#include "drive/thread_descriptors.hpp"

#include <fcntl.h>

namespace sluice::detail {
namespace {

/// A forked child inherits the count together with the descriptors.
std::atomic<unsigned> open_for_threads = 0;

}  // namespace

ThreadDescriptors::ThreadDescriptors(const Descriptor& shared) : shared_(shared) {
  for (std::atomic<int>& fd : by_thread_) fd = -1;
}

ThreadDescriptors::~ThreadDescriptors() {
  for (const int fd : by_thread_) {
    if (fd < 0) continue;
    close(fd);
    --open_for_threads;
  }
}

void ThreadDescriptors::open_if_contended() {
  const unsigned place = thread_index();
  const unsigned before = last_checker_.exchange(place);
  if (before == place || before == places) return;
  // Reopen the file, since dup would share the open file. On failure, the shared descriptor still
  // works.
  const int fd = ++open_for_threads <= most_open
                     ? Descriptor::open(shared_.proc_path(), O_RDONLY).release()
                     : -1;
  int none = -1;
  if (fd >= 0 && by_thread_[place].compare_exchange_strong(none, fd)) return;
  if (fd >= 0) close(fd);
  --open_for_threads;
}

}  // namespace sluice::detail
