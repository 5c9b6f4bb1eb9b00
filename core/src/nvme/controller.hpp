#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/queue_wait.hpp"
#include "nvme/identify.hpp"
#include "nvme/write_epoch.hpp"

namespace sluice::detail::nvme {

/// For the rings of kernels. Host threads keep one more.
inline constexpr unsigned most_given_queues = 1024;

/// An enabled controller, which lends its I/O queues to threads.
class Controller {
  struct Place;

 public:
  Controller(std::string name, std::unique_ptr<Transport> transport,
             Duration command_timeout = std::chrono::seconds(30));
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

  [[nodiscard]] const ControllerIdentity& identity() const { return identified_.identity; }
  [[nodiscard]] bool has_write_cache() const { return identified_.has_write_cache; }
  [[nodiscard]] const auto& retry_delays() const { return identified_.retry_delays; }
  [[nodiscard]] Transport& transport() const { return registers_.transport(); }
  /// What Sluice puts into one command.
  [[nodiscard]] std::uint32_t largest_transfer() const { return largest_transfer_; }

  [[nodiscard]] Registers& registers() { return registers_; }
  [[nodiscard]] WriteEpoch& writes() { return writes_; }
  void require_own() const {
    if (!admin_.is_owner()) fail_in_forked_child(registers_.name());
  }

  /// Whether to send a command again, as Linux would. It counts `retries`, and waits as long as the
  /// controller asks.
  [[nodiscard]] bool readies_retry(const Completion& completion, unsigned& retries) const {
    if (!completion.invites_retry() || retries == most_retries) return false;
    ++retries;
    std::this_thread::sleep_for(std::min(identified_.retry_delays.at(completion.retry_delay()),
                                         registers_.command_timeout()));
    return true;
  }

  /// Makes a queue pair of rings that the caller drives itself. Nothing if none can be spared.
  [[nodiscard]] std::optional<std::uint16_t> give_queue(const RingAddresses& rings);
  /// When this returns, no command of that queue touches memory.
  void take_queue_back(std::uint16_t id) noexcept;

  /// A queue pair for one thread, with room for `depth` commands if the controller allows that.
  /// It waits while all are lent, so a thread holds one at a time. Its end drains the queue.
  class Lease {
   public:
    Lease(Controller& controller, std::uint32_t depth, QueueWait wait = QueueWait::unlimited);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Queue* operator->() const { return place_.queue.get(); }

   private:
    Place& place_;
  };

 private:
  /// A queue id. Its queue is created at first use.
  struct alignas(64) Place {
    std::atomic<bool> lent = false;
    std::unique_ptr<Queue> queue;
  };

  Place& take_place(QueueWait wait);
  void rebuild_queue(Place& place, std::uint32_t capacity);

  Registers registers_;
  // Before `admin_`, whose end stops the controller, so that their memory goes only after that.
  std::vector<Place> places_;
  std::mutex admin_mutex_;
  Admin admin_;
  Identified identified_;
  std::uint32_t largest_transfer_;
  WriteEpoch writes_;
};

}  // namespace sluice::detail::nvme
