#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include <sluice/kernel/ring_set.hpp>

#include "memory/pages.hpp"

// A drive takes whole blocks only, so a write to a part of one reads, changes and writes it. These
// locks keep two such writes apart, whether they come from host threads or from any kernel.
//
// A GPU has no atomic operation in common with the host. So each lock is a row of flags in host
// memory, one for each party: a party raises its own, and has the lock if no other is raised. The
// threads of one party keep apart by a lock of their own. A kernel that meets another flag lowers
// its own and tries later, and the host keeps its flag up and waits.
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

/// The place of one KernelReader's flag in every row.
class EdgeParty {
 public:
  /// Throws `unavailable` if all places are taken.
  EdgeParty();
  EdgeParty(const EdgeParty&) = delete;
  EdgeParty& operator=(const EdgeParty&) = delete;
  /// No kernel of the party runs any more.
  ~EdgeParty();

  [[nodiscard]] std::uint32_t number() const { return number_; }
  /// The rows of all locks, back to back.
  [[nodiscard]] static const Pages& flags();

 private:
  std::uint32_t number_ = 1;
};

}  // namespace sluice::detail
