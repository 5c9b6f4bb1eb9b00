#include "drive/uring_queue.hpp"

#include <liburing.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/backoff.hpp"
#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "base/free_list.hpp"
#include "base/process.hpp"
#include "base/sizes.hpp"

namespace sluice::detail {
namespace {

/// The minimum ring size. Most requests fit, so they can all reuse the same rings.
constexpr unsigned usual_entries = 128;
/// Linux's size limit for one registered buffer.
constexpr std::size_t largest_registered = gib;

struct Uring {
  explicit Uring(unsigned depth) : entries(std::max(depth, usual_entries)) {
    const StdioReservation taken;
    const int code = -io_uring_queue_init(entries, &uring, 0);
    if (code == 0) return;
    fail_system(ErrorKind::unavailable, code, "io_uring cannot start{}",
                code == EPERM    ? " (forbidden by seccomp or by kernel.io_uring_disabled)"
                : code == ENOMEM ? " (is 'ulimit -l' too low?)"
                                 : "");
  }
  Uring(const Uring&) = delete;
  Uring& operator=(const Uring&) = delete;
  ~Uring() { io_uring_queue_exit(&uring); }

  unsigned entries;
  io_uring uring{};
};

/// Counts the live `RegisteredRing`s.
struct RegisteredRingCount {
  RegisteredRingCount() { ++now(); }
  RegisteredRingCount(const RegisteredRingCount&) = delete;
  RegisteredRingCount& operator=(const RegisteredRingCount&) = delete;
  ~RegisteredRingCount() { --now(); }

  static std::atomic<unsigned>& now() {
    struct Count {
      std::atomic<unsigned> rings = 0;
    };
    return process_wide<Count>().rings;
  }
};

/// io_uring registers a buffer with one ring, so each registered buffer owns a ring. That ring
/// serves one request at a time.
class RegisteredRing : public PreparedBuffer {
 public:
  explicit RegisteredRing(ConstSpan buffer)
      : base_(static_cast<std::byte*>(const_cast<void*>(buffer.data()))) {
    std::vector<iovec> parts;
    for (std::size_t at = 0; at < buffer.size(); at += largest_registered) {
      parts.push_back({base_ + at, std::min(largest_registered, buffer.size() - at)});
    }
    const int code =
        -io_uring_register_buffers(&ring.uring, parts.data(), static_cast<unsigned>(parts.size()));
    if (code == 0) return;
    fail_system(ErrorKind::unavailable, code, "io_uring cannot register {} bytes{}", buffer.size(),
                code == ENOMEM ? " (is 'ulimit -l' too low?)" : "");
  }
  // Unregisters explicitly, because closing the ring returns the memlock budget only after a delay.
  ~RegisteredRing() override { io_uring_unregister_buffers(&ring.uring); }

  /// Returns the index of the registered part that contains the command's memory, or -1.
  [[nodiscard]] int index_of(const Command& command) const {
    const auto first = static_cast<std::size_t>(command.memory - base_);
    const std::size_t index = first / largest_registered;
    return index == (first + command.size - 1) / largest_registered ? static_cast<int>(index) : -1;
  }

  Uring ring{registered_ring_depth};
  std::mutex in_use;

 private:
  RegisteredRingCount count_;
  std::byte* base_;
};

class UringQueue : public FileQueue {
 public:
  UringQueue(int fd, const std::string& name, unsigned depth, RegisteredRing* registered)
      : fd_(fd), name_(&name), slots_(depth) {
    if (registered != nullptr && depth <= registered->ring.entries) {
      registered_use_ = std::unique_lock(registered->in_use, std::try_to_lock);
    }
    if (registered_use_) {
      registered_ = registered;
      uring_ = &registered->ring.uring;
      return;
    }
    borrowed_ = process_wide<FreeList<Uring>>().take(
        [&](const Uring& idle) { return idle.entries >= depth; });
    if (!borrowed_) borrowed_ = std::make_unique<Uring>(depth);
    uring_ = &borrowed_->uring;
  }

  ~UringQueue() override {
    drain();
    if (borrowed_) process_wide<FreeList<Uring>>().put(std::move(borrowed_), most_kept_rings);
  }

  void select_file(int fd, const std::string& name) override {
    fd_ = fd;
    name_ = &name;
  }

  void push(unsigned slot, const Command& command) override {
    slots_[slot] = {command, fd_, name_};
    prepare(slot);
  }

  std::optional<unsigned> poll() override {
    for (io_uring_cqe* completion = nullptr;;) {
      if (io_uring_sq_ready(uring_) != 0) enter(0);
      if (io_uring_peek_cqe(uring_, &completion) != 0) return std::nullopt;
      const auto slot = static_cast<unsigned>(completion->user_data);
      const int result = completion->res;
      io_uring_cqe_seen(uring_, completion);
      --in_flight_;
      if (account(slot, result)) return slot;
      prepare(slot);
    }
  }

  unsigned wait() override {
    for (;;) {
      if (io_uring_cq_ready(uring_) == 0) enter(1);
      if (const auto slot = poll()) return *slot;
    }
  }

 private:
  struct Slot {
    Command command;
    int fd = -1;
    const std::string* name = nullptr;
  };

  void prepare(unsigned slot) {
    const Command& command = slots_[slot].command;
    const bool reads = command.direction == Direction::read;
    const int index = registered_ != nullptr ? registered_->index_of(command) : -1;
    const int operation = index < 0 ? (reads ? IORING_OP_READ : IORING_OP_WRITE)
                                    : (reads ? IORING_OP_READ_FIXED : IORING_OP_WRITE_FIXED);
    // Never null: the ring has an entry for every slot.
    io_uring_sqe* entry = io_uring_get_sqe(uring_);
    io_uring_prep_rw(operation, entry, slots_[slot].fd, command.memory,
                     static_cast<unsigned>(command.size), command.offset);
    entry->buf_index = static_cast<std::uint16_t>(std::max(index, 0));
    entry->user_data = slot;
    ++in_flight_;
  }

  void enter(unsigned completions) {
    const int code = -io_uring_submit_and_wait(uring_, completions);
    if (code > 0 && code != EINTR && code != EAGAIN && code != EBUSY) {
      fail_system(ErrorKind::io, code, "io_uring refuses requests for {}", *name_);
    }
  }

  /// Handles a completion. Returns false if the rest of the command must be submitted again.
  bool account(unsigned slot, int result) {
    auto& [command, fd, name] = slots_[slot];
    if (result == -EINTR) return false;
    // A command that blocks needs an io_uring worker thread, which cannot start at the process's
    // thread limit. Blocking calls on the same descriptor take the same route.
    if (result == -ECANCELED || result == -EAGAIN) {
      move_by_calls(fd, *name, command);
      return true;
    }
    if (result <= 0) fail_command(*name, command, -result);
    command.advance(static_cast<std::size_t>(result));
    return command.size == 0;
  }

  /// Waits for all commands, with no timeout: Linux may write to a command's memory until it
  /// completes.
  void drain() noexcept {
    for (Backoff backoff; in_flight_ > 0; backoff.pause()) {
      io_uring_submit_and_wait(uring_, 1);
      const unsigned finished = io_uring_cq_ready(uring_);
      io_uring_cq_advance(uring_, finished);
      in_flight_ -= finished;
      if (borrowed_ && in_flight_ > 0 && in_flight_ == io_uring_sq_ready(uring_)) {
        // Linux accepts none of the remaining commands, so they are discarded together with the
        // ring.
        borrowed_.reset();
        return;
      }
    }
  }

  int fd_;
  const std::string* name_;
  std::vector<Slot> slots_;
  std::unique_lock<std::mutex> registered_use_;
  RegisteredRing* registered_ = nullptr;
  std::unique_ptr<Uring> borrowed_;
  io_uring* uring_ = nullptr;
  unsigned in_flight_ = 0;
};

}  // namespace

std::unique_ptr<FileQueue> open_uring_queue(int fd, const std::string& name, unsigned depth,
                                            PreparedBuffer* buffer) {
  return std::make_unique<UringQueue>(fd, name, depth, dynamic_cast<RegisteredRing*>(buffer));
}

std::unique_ptr<PreparedBuffer> register_with_uring(ConstSpan buffer) {
  if (RegisteredRingCount::now() >= most_kept_rings) return nullptr;
  return std::make_unique<RegisteredRing>(buffer);
}

void release_idle_rings() { process_wide<FreeList<Uring>>().clear(); }

}  // namespace sluice::detail
