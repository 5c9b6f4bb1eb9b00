#include "job.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <system_error>
#include <thread>
#include <tuple>

namespace sluice::nfs_test {
namespace {

/// Shorter than the minute that nfs.sh gives a scenario, so that the failure has a message.
constexpr std::chrono::seconds deadline{40};

template <class Result>
Result checked(Result result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

/// The status of `process` once it has ended, or with WUNTRACED stopped. Nothing at the deadline.
std::optional<int> await_status(pid_t process, int flags = 0) {
  int status = 0;
  if (holds_within(deadline, [&] { return waitpid(process, &status, flags | WNOHANG) == process; }))
    return status;
  return std::nullopt;
}

/// The stacks distinguish a wait for the NFS server from a wait within the process.
void print_kernel_stacks(pid_t process) {
  std::error_code gone;
  const std::string threads = "/proc/" + std::to_string(process) + "/task";
  for (const std::filesystem::path& thread : std::filesystem::directory_iterator(threads, gone)) {
    std::ifstream stack(thread / "stack");
    std::cerr << thread.string() << ":\n" << std::string(std::istreambuf_iterator<char>(stack), {});
  }
}

[[noreturn]] void run_rank(const std::string& job, const Rank& rank,
                           const std::function<void(const Rank&)>& body) {
  const std::string host = job + '-' + rank.client;
  try {
    checked(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
    checked(unshare(CLONE_NEWUTS), "unshare");
    checked(sethostname(host.data(), host.size()), "sethostname");
    body(rank);
  } catch (const std::exception& error) {
    std::cerr << "rank " + std::to_string(rank.index) + " on " + host + ": " + error.what() + '\n';
    _exit(1);
  }
  _exit(0);
}

}  // namespace

bool holds_within(std::chrono::seconds limit, const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

std::pair<Channel, Channel> Channel::make_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), "socketpair");
  return {Channel(ends[0]), Channel(ends[1])};
}

Channel::Channel(int fd) : fd_(fd) {
  const timeval limit{deadline.count(), 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    checked(setsockopt(fd_, SOL_SOCKET, option, &limit, sizeof limit), "setsockopt");
}

Channel::~Channel() {
  if (fd_ >= 0) close(fd_);
}

void Channel::send(const std::string& message) const {
  // The extra byte distinguishes an empty message from a closed socket.
  const std::string packet = message + '.';
  checked(TEMP_FAILURE_RETRY(::send(fd_, packet.data(), packet.size(), MSG_NOSIGNAL)),
          "cannot send to another process");
}

std::string Channel::receive() const {
  const ssize_t size = checked(TEMP_FAILURE_RETRY(recv(fd_, nullptr, 0, MSG_PEEK | MSG_TRUNC)),
                               "no message from another process");
  require(size > 0, "another process has ended early");
  std::string packet(size, '\0');
  checked(TEMP_FAILURE_RETRY(recv(fd_, packet.data(), packet.size(), 0)), "recv");
  packet.pop_back();
  return packet;
}

bool Channel::has_message() const {
  pollfd wanted{fd_, POLLIN, 0};
  return poll(&wanted, 1, 0) > 0;
}

std::vector<std::string> Rank::all_gather(const std::string& own) const {
  for (unsigned peer = 0; peer < count(); ++peer)
    if (peer != index) peers[peer].send(own);
  std::vector<std::string> all(count());
  for (unsigned peer = 0; peer < count(); ++peer)
    all[peer] = peer == index ? own : peers[peer].receive();
  return all;
}

void Rank::pause() const {
  launcher.send("paused");
  (void)launcher.receive();
}

void Rank::repeat_until_resumed(const std::function<void()>& work) const {
  launcher.send("paused");
  require(holds_within(deadline,
                       [&] {
                         work();
                         return launcher.has_message();
                       }),
          "the job was not resumed in time");
  (void)launcher.receive();
}

Job::Job(std::string name, const std::string& clients, const std::function<void(const Rank&)>& body)
    : name_(std::move(name)), channels_(clients.size()) {
  std::vector<Rank> ranks;
  for (unsigned index = 0; index < clients.size(); ++index) {
    ranks.push_back({index, clients[index], std::vector<Channel>(clients.size()), {}});
    std::tie(channels_[index], ranks[index].launcher) = Channel::make_pair();
    for (unsigned peer = 0; peer < index; ++peer)
      std::tie(ranks[index].peers[peer], ranks[peer].peers[index]) = Channel::make_pair();
  }
  for (std::size_t index = 0; index < clients.size(); ++index) {
    const pid_t process = checked(fork(), "fork");
    if (process == 0) {
      // With the other ranks' sockets closed here, the end of one rank wakes its peers.
      const Rank own = std::move(ranks[index]);
      ranks.clear();
      run_rank(name_, own, body);
    }
    processes_.push_back(process);
  }
}

void Job::await_pause() const {
  for (const Channel& channel : channels_) (void)channel.receive();
}

void Job::resume() const {
  // A paused rank sends nothing, so a readable channel means that its rank has failed.
  for (const Channel& channel : channels_)
    if (!channel.has_message()) channel.send("resume");
}

void Job::finish() {
  bool has_succeeded = true;
  for (; !processes_.empty(); processes_.pop_back()) {
    const int status = await_status(processes_.back()).value_or(-1);
    if (status == -1) std::ranges::for_each(processes_, print_kernel_stacks);
    require(status != -1, "the job '" + name_ + "' has not ended in time");
    if (WIFSIGNALED(status))
      std::cerr << "rank " << processes_.size() - 1 << " got signal " << WTERMSIG(status) << '\n';
    has_succeeded = has_succeeded && status == 0;
  }
  require(has_succeeded, "the job '" + name_ + "' has failed");
}

void Job::kill_when(const std::function<bool()>& condition) {
  const auto holds_while_stopped = [&] {
    if (!condition()) return false;
    signal(SIGSTOP);
    for (const pid_t process : processes_) {
      const int status = await_status(process, WUNTRACED).value_or(0);
      require(WIFSTOPPED(status), "a rank of the job '" + name_ + "' did not stop");
    }
    if (condition()) return true;
    signal(SIGCONT);
    return false;
  };
  require(holds_within(deadline, holds_while_stopped), "the moment for the kill never came");
  kill();
}

void Job::signal(int number) const {
  for (const pid_t process : processes_) ::kill(process, number);
}

void Job::kill() noexcept {
  signal(SIGKILL);
  for (const pid_t process : std::exchange(processes_, {})) (void)await_status(process);
}

}  // namespace sluice::nfs_test
