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

/// The maximum number of queue pairs that GPU kernels may use. Host threads always keep one more.
inline constexpr unsigned most_external_queues = 1024;

/// An enabled controller, which lends its I/O queues to threads.
class Controller {
  struct PooledQueue;

 public:
  Controller(std::string name, std::unique_ptr<Transport> transport,
             Duration command_timeout = std::chrono::seconds(30));
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

  [[nodiscard]] const ControllerIdentity& identity() const { return identify_data_.identity; }
  [[nodiscard]] bool has_write_cache() const { return identify_data_.has_write_cache; }
  [[nodiscard]] const auto& retry_delays() const { return identify_data_.retry_delays; }
  [[nodiscard]] Transport& transport() const { return registers_.transport(); }
  /// The maximum number of bytes that Sluice puts into one command.
  [[nodiscard]] std::uint32_t largest_transfer() const { return largest_transfer_; }

  [[nodiscard]] Registers& registers() { return registers_; }
  [[nodiscard]] WriteEpoch& writes() { return writes_; }
  void require_own() const {
    if (!admin_.is_owner()) fail_in_forked_child(registers_.name());
  }

  /// Returns whether to retry a command, by the same rules as Linux. If so, it increments `retries`
  /// and sleeps for the delay that the controller asks for.
  [[nodiscard]] bool wait_for_retry(const Completion& completion, unsigned& retries) const {
    if (!completion.is_retryable() || retries == max_retries) return false;
    ++retries;
    std::this_thread::sleep_for(std::min(identify_data_.retry_delays.at(completion.retry_delay()),
                                         registers_.command_timeout()));
    return true;
  }

  /// Creates a queue pair on rings that the caller owns and drives. Returns the queue's id, or
  /// nothing if no queue is free.
  [[nodiscard]] std::optional<std::uint16_t> create_external_queue(const RingAddresses& rings);
  /// Deletes a queue pair from `create_external_queue`. Afterwards, no command of that queue
  /// accesses memory.
  void delete_external_queue(std::uint16_t id) noexcept;

  /// Exclusive use of a queue pair by one thread, with room for `depth` commands if the controller
  /// allows that. The constructor waits while all queues are in use, so a thread must hold only one
  /// lease at a time. The destructor drains the queue.
  class Lease {
   public:
    Lease(Controller& controller, std::uint32_t depth, QueueWait wait = QueueWait::unlimited);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Queue* operator->() const { return pooled_.queue.get(); }

   private:
    PooledQueue& pooled_;
  };

 private:
  /// The state of one queue id. The queue is created at its first use.
  struct alignas(64) PooledQueue {
    std::atomic<bool> lent = false;
    std::unique_ptr<Queue> queue;
  };

  PooledQueue& acquire_queue(QueueWait wait);
  void rebuild_queue(PooledQueue& pooled, std::uint32_t capacity);

  Registers registers_;
  // Declared before `admin_`, whose destructor stops the controller, so that the queues' memory is
  // freed only afterwards.
  std::vector<PooledQueue> pool_;
  std::mutex admin_mutex_;
  Admin admin_;
  IdentifyData identify_data_;
  std::uint32_t largest_transfer_;
  WriteEpoch writes_;
};

}  // namespace sluice::detail::nvme
