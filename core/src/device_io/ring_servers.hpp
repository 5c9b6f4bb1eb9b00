#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "nvme/software/software_controller.hpp"

namespace sluice::detail {

/// The threads that run a software controller for a kernel's rings. They never call into a GPU
/// runtime, since such a call could wait for the very kernel that is waiting for them.
class RingServers {
 public:
  /// At the process's thread limit, fewer threads start. With `teams_serve_too`, even zero threads
  /// are acceptable.
  RingServers(nvme::SoftwareController& controller, std::vector<std::uint16_t> queues,
              unsigned threads, int node, bool teams_serve_too);
  RingServers(const RingServers&) = delete;
  RingServers& operator=(const RingServers&) = delete;
  ~RingServers() { stop(); }

  /// Wakes the sleeping threads, because a kernel is about to start.
  void wake();
  /// Serves one queue on the calling thread. `index` refers to the constructor's `queues`.
  void lend_thread(std::size_t index) { (void)serve_some(index, index + 1); }

 private:
  void serve(std::size_t first, std::size_t end);
  bool serve_some(std::size_t first, std::size_t end);
  void stop();

  nvme::SoftwareController& controller_;
  std::vector<std::uint16_t> queues_;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<std::thread> threads_;
};

}  // namespace sluice::detail
