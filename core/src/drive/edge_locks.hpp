#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include <sluice/kernel/ring_set.hpp>

#include "memory/pages.hpp"

// A drive accepts only whole blocks, so writing a partial block is a read-modify-write. Edge locks
// serialize such writes to one block, among host threads and all GPU kernels.
//
// A GPU and the host have no atomic operation in common. So each lock is a row of flags in host
// memory, with one flag per party (the host, or one KernelReader). A party raises its flag, and
// owns the lock if no other flag is raised. The threads within a party use a separate lock. On a
// conflict, a kernel lowers its flag and retries later, while the host keeps its flag raised and
// waits.
namespace sluice::detail {

/// The host's lock on a block.
class EdgeLock {
 public:
  /// `target` is for messages.
  EdgeLock(std::uint64_t block, const std::string& target);
  EdgeLock(const EdgeLock&) = delete;
  EdgeLock& operator=(const EdgeLock&) = delete;
  ~EdgeLock();

 private:
  std::unique_lock<std::mutex> among_threads_;
  std::uint32_t* flags_;
};

/// Reserves one KernelReader's column of flags, which has a flag in the row of every lock.
class EdgeParty {
 public:
  /// Throws `unavailable` if all columns are taken.
  EdgeParty();
  EdgeParty(const EdgeParty&) = delete;
  EdgeParty& operator=(const EdgeParty&) = delete;
  /// All kernels of the party must have finished.
  ~EdgeParty();

  [[nodiscard]] std::uint32_t number() const { return number_; }
  /// The flags of all locks, one row after another.
  [[nodiscard]] static const Pages& flags();

 private:
  std::uint32_t number_ = 1;
};

}  // namespace sluice::detail
