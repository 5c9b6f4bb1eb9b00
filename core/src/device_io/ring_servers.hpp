#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "nvme/software/software_controller.hpp"

namespace sluice::detail {

/// The threads of a software controller whose rings belong to a kernel. They make no call to a GPU
/// runtime, since that could wait for the very kernel that is waiting for them.
class RingServers {
 public:
  /// At the process's limit there are fewer threads. With `teams_serve_too`, there may be none.
  RingServers(nvme::SoftwareController& controller, std::vector<std::uint16_t> queues,
              unsigned threads, int node, bool teams_serve_too);
  RingServers(const RingServers&) = delete;
  RingServers& operator=(const RingServers&) = delete;
  ~RingServers() { stop(); }

  /// Ends their naps, because a kernel is about to start.
  void wake();
  /// The caller serves one of the queues, by its place in the list.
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
