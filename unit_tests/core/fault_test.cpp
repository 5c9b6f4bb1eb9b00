#include <unistd.h>

#include <atomic>
#include <chrono>
#include <random>
#include <thread>

#include "base/descriptor.hpp"
#include "drive/uring_queue.hpp"
#include "plan/thresholds.hpp"
#include "storage/storage_state.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

constexpr std::size_t size = 64 * piece;

/// After a request has ended, with or without an error, nothing may still write to its memory.
void expect_left_alone(const Buffer& buffer) {
  if (SimulatedGpu::get() != nullptr) {
    EXPECT_EQ(SimulatedGpu::get()->pending_work(), 0);
  }
  const Bytes mine(buffer.size(), 'x');
  upload(buffer, mine);
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(same_bytes(download(buffer), mine));
}

/// The configurations that call pread and pwrite.
std::vector<IoConfig> plain_configs(Backend backend) {
  std::vector<IoConfig> configs = write_configs(backend);
  std::erase_if(configs, [](const IoConfig& config) {
    return config.emulated || config.path == Path::direct || config.path == Path::cufile ||
           config.page_cache == PageCache::bypass;
  });
  return configs;
}

using PlainCalls = IoConfigTest;
constexpr unsigned lanes_that_call_pread = detail::thresholds::threads_to_saturate_pcie;

TEST_P(PlainCalls, ThatComeBackShortOrInterruptedAreCompleted) {
  const Bytes stored = random_bytes(size);
  const Storage storage(scratch_.file(stored), Mode::update);
  const Buffer buffer(space(), size);
  std::atomic<unsigned> calls = 0;
  const SystemFaults faults([&](std::size_t asked, off_t) {
    return ++calls % 3 == 0 ? -EINTR : static_cast<ssize_t>(std::min(asked, 10'007UL));
  });
  read(buffer, storage, 0, options(piece, lanes_that_call_pread));
  write(storage, buffer, size, options(piece, 4));
  EXPECT_GT(calls, 2 * size / 10'007);
  EXPECT_TRUE(same_bytes(contents_of(storage.name()), stored + stored));
}

TEST_P(PlainCalls, ThatFailOnceFailTheRequest) {
  const Bytes stored = random_bytes(size);
  const Storage storage(scratch_.file(stored), Mode::update);
  const Buffer buffer(space(), size);
  {
    const SystemFaults faults([&](std::size_t asked, off_t offset) {
      return offset == 20 * piece ? -EIO : static_cast<ssize_t>(std::min(asked, piece));
    });
    const std::string cause = "at offset 1310720: Input/output error";
    EXPECT_TRUE(fails_with(ErrorKind::io, cause, [&] {
      read(buffer, storage, 0, options(piece, lanes_that_call_pread));
    }));
    expect_left_alone(buffer);
    EXPECT_TRUE(
        fails_with(ErrorKind::io, cause, [&] { write(storage, buffer, 0, options(piece, 4)); }));
  }
  put_file(storage.name(), stored);
  read(buffer, storage, 0, options(piece, 4));
  EXPECT_TRUE(same_bytes(download(buffer), stored));
}

TEST_P(PlainCalls, ThatSucceedOnAFileBeingTruncatedDoNotPassForGoodBytes) {
  const Storage storage(scratch_.file(random_bytes(8192)));
  const Buffer buffer(space(), 8192);
  const SystemFaults faults([](std::size_t asked, off_t) { return static_cast<ssize_t>(asked); },
                            [&] { std::filesystem::resize_file(storage.name(), 5000); });
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "only 5000",
                         [&] { read(buffer, storage, 0, options()); }));
}

SLUICE_ON_EVERY_BACKEND(PlainCalls, plain_configs);

using Truncation = IoConfigTest;

TEST_P(Truncation, DuringAReadGivesTheBytesOrTheSameErrorOnEveryPath) {
  const Bytes stored = random_bytes(size);
  const Buffer buffer(space(), size);
  for (int delay = 0; delay < 2000; delay += 250) {
    const Storage storage = open(scratch_.file(stored));
    Request request = read_async({}, buffer, storage, 0, options(4096, 2, 2));
    std::this_thread::sleep_for(std::chrono::microseconds(delay));
    std::filesystem::resize_file(data_file(), size / 2 + 100);
    try {
      request.wait();
      EXPECT_TRUE(same_bytes(download(buffer), stored));
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::out_of_range) << error.what();
    }
  }
  expect_left_alone(buffer);
}

SLUICE_ON_EVERY_BACKEND(Truncation, read_configs);

/// An in-memory drive whose commands complete in random order. One command may be set to fail.
class ShufflingDrive : public detail::Drive {
 public:
  explicit ShufflingDrive(Bytes initial) : Drive("shuffling"), bytes(std::move(initial)) {}

  std::uint64_t size() override { return bytes.size(); }
  void sync() override {}
  void move(detail::Command command) override {
    if (command.offset == failing_offset) detail::fail_command(name(), command, EIO);
    auto* stored = reinterpret_cast<std::byte*>(bytes.data()) + command.offset;
    const bool reads = command.direction == Direction::read;
    std::copy_n(reads ? stored : command.memory, command.size, reads ? command.memory : stored);
  }
  void require_queues() override {}
  detail::Alignment queue_alignment(Direction /*direction*/) override { return {512, 512}; }
  std::unique_ptr<detail::PreparedBuffer> prepare(ConstSpan /*buffer*/,
                                                  detail::Access /*access*/) override {
    return nullptr;
  }
  std::unique_ptr<detail::IoQueue> open_queue(unsigned /*depth*/,
                                              detail::PreparedBuffer* /*buffer*/,
                                              detail::QueueWait /*wait*/) override {
    return std::make_unique<Queue>(*this);
  }

  Bytes bytes;
  std::optional<std::uint64_t> failing_offset;

 private:
  class Queue : public detail::IoQueue {
   public:
    explicit Queue(Drive& target) : target_(target) {}
    void push(unsigned slot, const detail::Command& command) override {
      pending_.emplace_back(slot, command);
    }
    std::optional<unsigned> poll() override {
      return pending_.empty() || random_() % 2 == 0 ? std::nullopt : std::optional(wait());
    }
    unsigned wait() override {
      std::swap(pending_.at(random_() % pending_.size()), pending_.back());
      const auto [slot, command] = pending_.back();
      pending_.pop_back();
      target_.move(command);
      return slot;
    }

   private:
    Drive& target_;
    std::vector<std::pair<unsigned, detail::Command>> pending_;
    std::mt19937 random_{1};
  };
};

std::vector<IoConfig> queued_configs(Backend backend) {
  std::vector<IoConfig> configs = read_configs(backend);
  std::erase_if(configs, [](const IoConfig& config) {
    return config.emulated ||
           (config.path != Path::direct && config.page_cache != PageCache::bypass);
  });
  return configs;
}

using QueuedPieces = IoConfigTest;

TEST_P(QueuedPieces, MayFinishInAnyOrderAndOneMayFail) {
  const Bytes stored = random_bytes(size);
  const auto drive = std::make_shared<ShufflingDrive>(stored + Bytes(size, '\0'));
  const Storage storage = detail::storage_of({drive}, Mode::update);
  const Buffer buffer(space(), size);
  const auto run = [&](Direction direction, std::uint64_t offset) {
    direction == Direction::read ? read(buffer, storage, offset, options(piece, 2, 8))
                                 : write(storage, buffer, offset, options(piece, 2, 8));
  };
  run(Direction::read, 0);
  run(Direction::write, size);
  EXPECT_TRUE(same_bytes(drive->bytes, stored + stored));

  drive->failing_offset = 20 * piece;
  EXPECT_TRUE(fails_with(ErrorKind::io, "Input/output error", [&] { run(Direction::read, 0); }));
  expect_left_alone(buffer);
}

SLUICE_ON_EVERY_BACKEND(QueuedPieces, queued_configs);

// Uses a pipe, the only kind of file on which a test controls when a read returns and its length.
class Uring : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    out_ = detail::Descriptor(ends[0]);
    in_ = detail::Descriptor(ends[1]);
    try {
      queue_ = detail::open_uring_queue(out_.get(), name_, 2, nullptr);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    queue_->push(
        1, {Direction::read, reinterpret_cast<std::byte*>(landed_.data()), landed_.size(), 0});
  }
  void send(std::string_view text) {
    ASSERT_EQ(::write(in_.get(), text.data(), text.size()), text.size());
  }

  const std::string name_ = "pipe";
  Bytes landed_ = "......";
  detail::Descriptor out_;
  detail::Descriptor in_;
  std::unique_ptr<detail::IoQueue> queue_;
};

TEST_F(Uring, CompletesAShortRead) {
  send("abc");
  EXPECT_EQ(queue_->poll(), std::nullopt);
  send("def");
  EXPECT_EQ(queue_->wait(), 1);
  EXPECT_EQ(landed_, "abcdef");
}

TEST_F(Uring, IsNotDestroyedWhileTheKernelMayStillWrite) {
  EXPECT_EQ(queue_->poll(), std::nullopt);
  const std::jthread late([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    send("abcdef");
  });
  queue_.reset();
  EXPECT_EQ(landed_, "abcdef");
}

}  // namespace
}  // namespace sluice::test
