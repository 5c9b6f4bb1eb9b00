#pragma once

// A job whose ranks are forked processes that exchange over socket pairs. Under emulation a fork
// costs far less than loading libhdf5 and MPI again. The process that starts jobs must have no
// threads, so only the ranks use Sluice and Kokkos.

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <sluice/saving.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "ranks_over.hpp"

namespace sluice::nfs_test {

inline void require(bool holds, const std::string& failure) {
  if (!holds) throw std::runtime_error(failure);
}

/// Polls `condition`, and returns whether it held within `limit`.
bool holds_within(std::chrono::seconds limit, const std::function<bool()>& condition);

/// One end of a socket pair that keeps message boundaries. Sending and receiving have deadlines.
class Channel {
 public:
  static std::pair<Channel, Channel> make_pair();

  Channel() = default;
  Channel(Channel&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Channel& operator=(Channel&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Channel();

  void send(const std::string& message) const;
  [[nodiscard]] std::string receive() const;
  [[nodiscard]] bool has_message() const;

 private:
  explicit Channel(int fd);

  int fd_ = -1;
};

/// What one process of a job knows.
struct Rank {
  unsigned index;
  /// The NFS client that the rank runs on, `a` or `b`.
  char client;
  /// Indexed by rank. The rank's own channel is closed.
  std::vector<Channel> peers;
  Channel launcher;

  [[nodiscard]] std::size_t count() const { return peers.size(); }
  [[nodiscard]] std::vector<std::string> all_gather(const std::string& own) const;
  /// Lets `Job::await_pause` return, and blocks until `Job::resume`.
  void pause() const;
  /// Like `pause`, but repeats `work` instead of blocking.
  void repeat_until_resumed(const std::function<void()>& work) const;
};

class Job {
 public:
  /// `clients` has one letter for each rank, such as "abab". A rank on client `a` has the host name
  /// `name`-a. A rank whose `body` throws prints the exception and fails.
  Job(std::string name, const std::string& clients, const std::function<void(const Rank&)>& body);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { kill(); }

  void await_pause() const;
  void resume() const;
  /// Waits for all ranks to end, and throws unless all have succeeded.
  void finish();
  /// Sends SIGKILL to all ranks at a moment when they are stopped and `condition` holds.
  void kill_when(const std::function<bool()>& condition);

 private:
  void signal(int number) const;
  void kill() noexcept;

  std::string name_;
  std::vector<pid_t> processes_;
  std::vector<Channel> channels_;
};

}  // namespace sluice::nfs_test

template <>
struct sluice::detail::RanksOf<const sluice::nfs_test::Rank*> {
  static Ranks make(const nfs_test::Rank* rank) {
    return nfs_test::ranks_over(rank->index, static_cast<unsigned>(rank->count()), {rank->client},
                                [rank](const std::string& own) { return rank->all_gather(own); });
  }
};
