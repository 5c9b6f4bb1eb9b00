#include "base/process.hpp"

#include <pthread.h>

namespace sluice::detail {

constinit std::atomic<unsigned> process_generation = 0;

namespace {

/// Odd while a fork is in progress.
constinit std::atomic<unsigned> fork_count = 0;
constinit std::mutex fork_mutex;

/// Runs before the constructors of the program's static objects, since those may fork.
[[gnu::constructor(101)]] void watch_forks() {
  const auto before = [] {
    fork_mutex.lock();
    ++fork_count;
  };
  const auto in_parent = [] {
    ++fork_count;
    fork_mutex.unlock();
  };
  const auto in_child = [] {
    ++fork_count;
    ++process_generation;
    fork_mutex.unlock();
  };
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace

ForkWatch::ForkWatch() : count_(fork_count) {}
bool ForkWatch::has_seen_fork() const { return count_ % 2 != 0 || count_ != fork_count; }

std::unique_lock<std::mutex> lock_against_fork() { return std::unique_lock(fork_mutex); }

}  // namespace sluice::detail
