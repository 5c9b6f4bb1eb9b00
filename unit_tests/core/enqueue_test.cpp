// Stream-ordered requests. unit_tests/fencing checks the same with Kokkos kernels.

#include <thread>

#include "memory/copy_stream.hpp"
#include "nvme/rig.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

using detail::CopyStream;

/// A stream that belongs to the application.
struct OwnStream : CopyStream {
  explicit OwnStream(Space space)
      : CopyStream(detail::Device::current(backend_of(space))), backend(backend_of(space)) {}
  operator Stream() { return {backend, enqueueing()}; }
  void copy_all(const Buffer& to, const Buffer& from) { copy(to.data(), from.data(), to.size()); }

  Backend backend;
};

/// Lowers the pinned memory limit, so that there are few gates, of at most 2 MiB each.
struct SmallPinnedLimit {
  explicit SmallPinnedLimit(std::size_t bytes = 6 * mib) { set_pinned_limit(bytes); }
  SmallPinnedLimit(const SmallPinnedLimit&) = delete;
  SmallPinnedLimit& operator=(const SmallPinnedLimit&) = delete;
  ~SmallPinnedLimit() { set_pinned_limit(default_pinned_limit); }
};

class Enqueue : public IoConfigTest {
 protected:
  const SmallPinnedLimit limit_;
  /// The data fill a gate's buffer several times.
  const Bytes stored_ = random_bytes(5 * mib + 77);
};

TEST_P(Enqueue, MoreRequestsThanStagingMemoryRunInTheStreamsOrder) {
  const Storage storage = open(scratch_.file(stored_), Mode::update);
  const std::size_t size = stored_.size() - 3;
  const Buffer buffer(space(), size);
  const Buffer seen(space(), size);
  OwnStream stream(space());
  std::vector<Request> requests;
  // Each iteration shifts the file down by one byte, and depends on the whole previous iteration.
  for (int turn = 0; turn < 3; ++turn) {
    requests.push_back(enqueue_read(stream, buffer, storage, 1, options()));
    stream.copy_all(seen, buffer);
    stream.fill(buffer.data(), std::byte{'x'}, size);
    requests.push_back(enqueue_write(stream, storage, seen, 0, options()));
    stream.fill(seen.data(), std::byte{'x'}, size);
  }
  EXPECT_LE(pinned_bytes(), pinned_limit());
  stream.finish();
  EXPECT_TRUE(
      same_bytes(contents_of(data_file()).substr(0, size - 3), stored_.substr(3, size - 3)));
  const Receipt receipt = wait_all(requests);
  EXPECT_EQ(receipt.bytes(), 6 * size);
  if (!detail::is_host_memory(space())) {
    EXPECT_EQ(receipt.bytes(emulated() ? Route::emulated : Route::staged), 6 * size);
  }
}

TEST_P(Enqueue, WritesBehindAFailedReadFailUntilTheProgramHasSeenThat) {
  const Storage in = open(scratch_.file("short", "in"));
  const Storage out = open(scratch_.file(stored_), Mode::update);
  const Buffer buffer = buffer_with(space(), Bytes(mib, 'x'));
  OwnStream stream(space());
  Request earlier = enqueue_write(stream, out, buffer, 0, options());
  Request read = enqueue_read(stream, buffer, in, 0, options());
  std::array later{enqueue_write(stream, out, buffer, mib, options()),
                   write_async(stream, out, buffer, 2 * mib)};
  const char* words = "a read that was enqueued before has failed";
  EXPECT_TRUE(fails_with(ErrorKind::io, words, [&] { write(stream, out, buffer, 3 * mib); }));
  std::jthread([&] {
    EXPECT_NO_THROW(write(Stream{}, out, {&stored_[mib], 1, Space::host}, mib));
  }).join();
  EXPECT_THROW(read.wait(), Error);
  earlier.wait();
  for (Request& one : later) EXPECT_TRUE(fails_with(ErrorKind::io, words, [&] { one.wait(); }));
  EXPECT_TRUE(same_bytes(contents_of(data_file()), Bytes(mib, 'x') + stored_.substr(mib)));
  EXPECT_NO_THROW(enqueue_write(stream, out, buffer, mib, options()).wait());
}

TEST_P(Enqueue, MoreStreamsThanGatesAllFinish) {
  const Storage storage = open(scratch_.file(stored_));
  std::vector<std::jthread> threads;
  for (std::size_t offset = 0; offset < 5; ++offset) {
    threads.emplace_back([&, offset] {
      const Buffer buffer(space(), 3 * mib);
      OwnStream stream(space());
      Request first = enqueue_read(stream, buffer, storage, mib, options());
      Request second = enqueue_read(stream, buffer, storage, offset, options());
      stream.finish();
      EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(offset, buffer.size())));
      EXPECT_EQ(first.wait().bytes() + second.wait().bytes(), 6 * mib);
    });
  }
}

TEST_P(Enqueue, ARangePastTheEndMovesNothingAndTheStreamGoesOn) {
  const Storage storage = open(scratch_.file(stored_));
  const Buffer buffer = buffer_with(space(), Bytes(100, 'g'));
  OwnStream stream(space());
  Request request = enqueue_read(stream, buffer, storage, stored_.size() - 99, options());
  stream.finish();
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "holds only", [&] { request.wait(); }));
  EXPECT_EQ(download(buffer), Bytes(100, 'g'));
  EXPECT_EQ(enqueue_read(stream, buffer.span(0, 0), storage, 0, options()).wait().bytes(), 0);
}

TEST_P(Enqueue, AReadFindsWhatAnEarlierWriteHasAdded) {
  if (emulated()) return;
  const Storage storage(scratch_.path("new"), Mode::replace);
  const Buffer source = buffer_with(space(), stored_);
  const Buffer back(space(), stored_.size());
  OwnStream stream(space());
  std::array requests{enqueue_write(stream, storage, source, 9, options()),
                      enqueue_read(stream, back, storage, 9, options())};
  wait_all(requests);
  storage.commit();
  EXPECT_TRUE(same_bytes(download(back), stored_));
}

TEST_P(Enqueue, MemoryMayHaveGaps) {
  const Storage storage = open(scratch_.file(stored_));
  const std::size_t rows = 3000;
  const Buffer buffer = buffer_with(space(), Bytes(rows * 1003, 'g'));
  OwnStream stream(space());
  const auto shape = ArraySpan(buffer.data(), space(), {rows, 1000}, {1003, 1}).layout();
  move_later(detail::Order::in_stream, stream, Direction::read,
             {{buffer.data(), rows * 1000, space()}, shape}, storage, 5, options())
      .wait();
  Bytes expected;
  for (std::size_t row = 0; row < rows; ++row)
    expected += stored_.substr(5 + row * 1000, 1000) + "ggg";
  EXPECT_TRUE(same_bytes(download(buffer), expected));
}

std::vector<IoConfig> stream_configs(Backend backend) {
  std::vector<IoConfig> configs;
  for (const IoConfig& config : spaces_of(backend)) {
    configs.push_back(config);
    configs.push_back({config.space, Path::automatic, PageCache::bypass});
    configs.push_back({config.space, Path::automatic, PageCache::automatic, true});
  }
  return configs;
}

SLUICE_ON_EVERY_BACKEND(Enqueue, stream_configs);

class SimulatedGates : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu_ == nullptr) GTEST_SKIP() << "needs --simulated-gpu";
    release_idle_resources();
    buffer_ = buffer_with(Space::cuda, Bytes(stored_.size(), 'g'));
    stream_ = Stream::cuda(gpu_->create_stream());
  }
  void hold_stream() { gpu_->add_gate(stream_.handle, is_open_); }
  void expect_next_read_works() {
    enqueue_read(stream_, buffer_, storage_).wait();
    EXPECT_TRUE(same_bytes(download(buffer_), stored_));
  }

  SimulatedGpu* gpu_ = SimulatedGpu::get();
  const SmallPinnedLimit limit_{10 * mib};
  Scratch scratch_;
  const Bytes stored_ = random_bytes(9 * mib);
  const Storage storage_{scratch_.file(stored_), Mode::update};
  const std::shared_ptr<std::atomic<bool>> is_open_ = std::make_shared<std::atomic<bool>>(false);
  Buffer buffer_{Space::host, 0};
  Stream stream_;
};

TEST_F(SimulatedGates, AStreamThatIsHeldBackHoldsBackNoOtherAndNoBlockingRead) {
  hold_stream();
  Request held = enqueue_read(stream_, buffer_, storage_);
  const Buffer other(Space::cuda, stored_.size());
  enqueue_read(Stream::cuda(gpu_->create_stream()), other, storage_).wait();
  EXPECT_TRUE(same_bytes(download(other), stored_));
  EXPECT_EQ(read(Stream{}, other, storage_).bytes(), stored_.size());
  EXPECT_FALSE(held.test());
  *is_open_ = true;
  held.wait();
  EXPECT_TRUE(same_bytes(download(buffer_), stored_));
}

TEST_F(SimulatedGates, ARequestEndsWhileEveryCallIntoTheRuntimeIsStalled) {
  const Buffer other(Space::cuda, stored_.size());
  const Buffer on_host(Space::host, stored_.size());
  const Registration registration(storage_, Space::cuda);
  for (const Span memory : {Span(buffer_), Span(on_host)}) {
    std::vector<Request> requests;
    requests.push_back(enqueue_read(stream_, memory, storage_));
    requests.push_back(enqueue_write(stream_, storage_, memory));
    // These requests block, and each holds a worker and a part of the staging ring.
    for (std::size_t at = 0; at < other.size(); at += 256 * kib)
      requests.push_back(read_async({}, other.span(at, 256 * kib), storage_, at, {Path::staged}));
    gpu_->stall_all_calls_until_idle();
    wait_all(requests);
    EXPECT_TRUE(same_bytes(download(memory), stored_));
  }
}

TEST_F(SimulatedGates, AReadThatFailsReleasesItsStreamAndBringsNoStaleBytes) {
  expect_next_read_works();
  hold_stream();
  Request request = enqueue_read(stream_, buffer_, storage_);
  std::filesystem::resize_file(storage_.name(), mib);
  *is_open_ = true;
  gpu_->wait_for_stream(stream_.handle);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "holds only", [&] { request.wait(); }));
  EXPECT_TRUE(same_bytes(download(buffer_), Bytes(stored_.size(), '\0')));
  put_file(storage_.name(), stored_);
  expect_next_read_works();
}

TEST_F(SimulatedGates, ADriveWithNoQueueToSpareFailsTheRequestRatherThanHoldTheStream) {
  const Rig rig({.io_queues = 1, .scatters_pages = true}, mib, Fault::none,
                std::chrono::milliseconds(50));
  const auto read = [&](const Options& options) {
    enqueue_read(stream_, buffer_.span(0, mib), Storage(rig.state), 0, options).wait();
  };
  // The result must not depend on how many threads the caller asks for.
  for (const unsigned threads : {1, 4}) {
    const nvme::Controller::Lease taken(*rig.controller, 1);
    EXPECT_TRUE(fails_with(ErrorKind::io, "has had no queue",
                           [&] { read({.threads = threads, .piece = 64 * kib}); }));
  }
  read({});
  EXPECT_TRUE(same_bytes(download(buffer_.span(0, mib)), rig.medium->bytes));
}

TEST_F(SimulatedGates, AWriteThatItsCallRefusesKeepsNoFileFromBeingCommitted) {
  const Storage out(scratch_.path("out"), Mode::replace);
  const Buffer on_host(Space::host, 4096);
  EXPECT_THROW((void)enqueue_write(stream_, out, buffer_, 0, {Path::naive}), Error);
  EXPECT_THROW(write_segments({}, out, std::vector<ConstSegment>{{buffer_, 0}, {on_host, gib}},
                              {Path::direct}),
               Error);
  gpu_->begin_capture(stream_.handle);
  EXPECT_THROW((void)write_async(stream_, out, buffer_), Error);
  EXPECT_THROW(write(stream_, out, buffer_), Error);
  EXPECT_TRUE(gpu_->end_capture());
  write(out, buffer_);
  out.commit();
  EXPECT_TRUE(same_bytes(contents_of(out.name()), Bytes(stored_.size(), 'g')));
}

TEST_F(SimulatedGates, TestingARequestWaitsForNoStalledRuntime) {
  hold_stream();
  Request request = enqueue_read(stream_, buffer_, storage_);
  const std::jthread freeing([this] { gpu_->stall_all_calls_until_idle(); });
  for (int i = 0; i < 30; ++i) {
    EXPECT_FALSE(request.test());
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  *is_open_ = true;
  request.wait();
}

TEST_F(SimulatedGates, SmallChunksOfALargeWriteGoPastTheCache) {
  const Storage out(scratch_.path("out"), Mode::replace);
  const std::uint64_t uncached = write(out, buffer_).uncached_bytes();
  if (uncached == 0) GTEST_SKIP() << "this file system has no proven O_DIRECT";
  EXPECT_EQ(enqueue_write(stream_, out, buffer_).wait().uncached_bytes(), uncached);
  out.discard();
}

TEST_F(SimulatedGates, ACancelledWriteWritesNothing) {
  hold_stream();
  Request request = enqueue_write(stream_, storage_, buffer_);
  request.cancel();
  *is_open_ = true;
  EXPECT_TRUE(fails_with(ErrorKind::cancelled, "cancelled", [&] { request.wait(); }));
  expect_next_read_works();
}

TEST_F(SimulatedGates, ACopyThatCannotBeEnqueuedFailsOnlyItsRequest) {
  for (const int nth : {1, 5}) {
    gpu_->fail_copy(nth);
    EXPECT_TRUE(fails_with(ErrorKind::runtime, "cannot copy",
                           [&] { enqueue_read(stream_, buffer_, storage_).wait(); }));
    expect_next_read_works();
  }
}

TEST_F(SimulatedGates, WhereNoStreamCanWaitTheCallDoes) {
  const auto expect_ordered = [&] {
    gpu_->fill(buffer_.data(), std::byte{'k'}, buffer_.size(), stream_.handle);
    const Request request = enqueue_read(stream_, buffer_, storage_);
    EXPECT_TRUE(gpu_->is_known_idle(stream_.handle));
    EXPECT_TRUE(same_bytes(download(buffer_), stored_));
  };
  gpu_->has_counters = false;
  expect_ordered();
  gpu_->has_counters = true;
  const SmallPinnedLimit no_gate(min_pinned_limit);
  expect_ordered();
}

TEST_F(SimulatedGates, APathThatNeedsTheRuntimeAndACapturedStreamAreRefused) {
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "while a stream waits", [&] {
    (void)enqueue_read(stream_, buffer_, storage_, 0, {Path::mapped});
  }));
  gpu_->begin_capture(stream_.handle);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "being captured",
                         [&] { (void)enqueue_read(stream_, buffer_, storage_); }));
  EXPECT_TRUE(gpu_->end_capture());
}

TEST_F(SimulatedGates, OutliveNeitherAResetNorTheReleaseOfIdleResources) {
  expect_next_read_works();
  gpu_->reset();
  stream_ = Stream::cuda(gpu_->create_stream());
  expect_next_read_works();
  release_idle_resources();
  EXPECT_EQ(pinned_bytes(), 0);
}

}  // namespace
}  // namespace sluice::test
