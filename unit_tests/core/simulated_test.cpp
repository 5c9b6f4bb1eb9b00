// Behaviour that can be tested only on a simulated GPU.

#include <thread>

#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

class Simulated : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu_ == nullptr) GTEST_SKIP() << "needs --simulated-gpu";
    stream_ = Stream::cuda(gpu_->create_stream());
    buffer_ = buffer_with(Space::cuda, Bytes(stored_.size(), 'o'));
  }
  /// Enqueues a fill kernel, which does not run yet.
  void launch_fill(char value) {
    gpu_->fill(buffer_.data(), static_cast<std::byte>(value), buffer_.size(), stream_.handle);
  }

  SimulatedGpu* gpu_ = SimulatedGpu::get();
  Scratch scratch_;
  const Bytes stored_ = random_bytes(2 * mib);
  const Storage storage_{scratch_.file(stored_), Mode::update};
  Stream stream_;
  Buffer buffer_{Space::host, 0};
};

TEST_F(Simulated, AWriteFollowsTheKernelThatFillsItsSource) {
  const auto written = [&] { return contents_of(storage_.name()).back(); };
  launch_fill('a');
  write(Stream{}, storage_, buffer_);
  EXPECT_EQ(written(), 'o') << "the control: without a stream the hazard must show";
  write(stream_, storage_, buffer_);
  EXPECT_EQ(written(), 'a');
  launch_fill('b');
  write(storage_, buffer_);
  EXPECT_EQ(written(), 'b');
  launch_fill('c');
  write_async(stream_, storage_, buffer_).wait();
  EXPECT_EQ(written(), 'c');
}

TEST_F(Simulated, AReadFollowsTheKernelThatUsesItsDestination) {
  const std::array<std::function<void()>, 3> reads{
      [&] { read(buffer_, storage_); }, [&] { read(stream_, buffer_, storage_); },
      [&] { read_async(stream_, buffer_, storage_).wait(); }};
  for (const auto& ordered_read : reads) {
    launch_fill('a');
    ordered_read();
    gpu_->wait_for_device();
    EXPECT_TRUE(same_bytes(download(buffer_), stored_));
  }
}

TEST_F(Simulated, RequestsThatAreHeldBackBlockNeitherTheCallerNorOthers) {
  const auto open = std::make_shared<std::atomic<bool>>(false);
  gpu_->add_gate(stream_.handle, open);
  std::vector<Request> held;
  for (std::size_t i = 0; i < 40; ++i)
    held.push_back(read_async(stream_, buffer_.span(i, 1), storage_, i));
  const Buffer other(Space::cuda, mib);
  EXPECT_EQ(read_async({}, other, storage_).wait().bytes(), mib);
  EXPECT_FALSE(held.front().test());
  EXPECT_EQ(download(buffer_.span(0, 40)), Bytes(40, 'o'));
  *open = true;
  wait_all(held);
  EXPECT_EQ(download(buffer_.span(0, 40)), stored_.substr(0, 40));
}

TEST_F(Simulated, ARequestBehindAHeldStreamCanBeCancelled) {
  const auto open = std::make_shared<std::atomic<bool>>(false);
  gpu_->add_gate(stream_.handle, open);
  Request request = read_async(stream_, buffer_, storage_);
  request.cancel();
  EXPECT_TRUE(fails_with(ErrorKind::cancelled, "cancelled", [&] { request.wait(); }));
  *open = true;
  gpu_->wait_for_stream(stream_.handle);
  EXPECT_TRUE(same_bytes(download(buffer_), Bytes(stored_.size(), 'o')));
}

TEST_F(Simulated, ABusyRingLeavesAnotherSomeOfThePinnedLimit) {
  for (const std::size_t limit : {min_pinned_limit, 8 * mib}) {
    set_pinned_limit(limit);
    std::atomic<int> reads = 0;
    std::atomic<bool> has_passed = false;
    constexpr int most_reads = 3000;
    std::vector<std::jthread> busy;
    while (busy.size() < 3) {
      busy.emplace_back([&] {
        while (!has_passed && ++reads < most_reads) read(Stream{}, buffer_, storage_);
      });
    }
    while (reads < 10) std::this_thread::yield();
    const Buffer on_host(Space::host, 4096);
    for (int i = 0; i < 3; ++i) read(on_host, storage_, 0, {Path::staged});
    EXPECT_LT(reads, most_reads);
    has_passed = true;
  }
  set_pinned_limit(default_pinned_limit);
}

TEST_F(Simulated, AFailedCopyFailsItsRequestAndNoOther) {
  for (const Path path : {Path::staged, Path::mapped}) {
    const Options options{.path = path, .threads = 3, .depth = 2, .piece = 64 * kib};
    gpu_->fail_copy(3);
    EXPECT_TRUE(fails_with(ErrorKind::runtime, "cannot copy",
                           [&] { read(buffer_, storage_, 0, options); }));
    EXPECT_EQ(gpu_->pending_work(), 0);
    read(buffer_, storage_, 0, options);
    EXPECT_TRUE(same_bytes(download(buffer_), stored_));
  }
}

TEST_F(Simulated, ManySmallSegmentsLandOrFailTogether) {
  const Buffer large(Space::cuda, 4 * stored_.size());
  std::vector<Segment> segments;
  for (std::size_t at = 0; at < large.size(); at += 16 * kib)
    segments.push_back({large.span(at, 16 * kib), at % stored_.size()});
  for (const int nth : {1, 100, 500}) {
    gpu_->fail_copy(nth);
    EXPECT_TRUE(fails_with(ErrorKind::runtime, "cannot copy",
                           [&] { read_segments({}, segments, storage_, {.threads = 4}); }));
    EXPECT_EQ(gpu_->pending_work(), 0);
  }
  upload(large, Bytes(large.size(), 'o'));
  read_segments_async({}, segments, storage_, {.threads = 4}).wait();
  EXPECT_TRUE(same_bytes(download(large), stored_ + stored_ + stored_ + stored_));
}

TEST_F(Simulated, ManagedMemoryBeyondWhatIsFreeIsRefused) {
  EXPECT_TRUE(fails_with(ErrorKind::out_of_memory, "that the GPU has free", [&] {
    const Buffer buffer(Space::cuda_managed, gpu_->free_device_bytes() + 1);
  }));
}

TEST_F(Simulated, CufilesRouteComesFromItsOwnCounts) {
  using Counts = detail::VendorIo::Counts;
  const auto route_if = [&](bool driver, std::optional<Counts> counts) {
    gpu_->direct_driver = driver;
    gpu_->counts_per_call = counts;
    return read(buffer_, storage_, 0, {Path::cufile}).route();
  };
  EXPECT_EQ(route_if(true, Counts{1, 0}), Route::gds);
  EXPECT_EQ(route_if(true, Counts{0, 1}), Route::cufile_compat);
  EXPECT_EQ(route_if(true, Counts{1, 1}), Route::cufile_unknown);
  EXPECT_EQ(route_if(true, Counts{0, 0}), Route::cufile_unknown);
  EXPECT_EQ(route_if(true, std::nullopt), Route::cufile_unknown);
  EXPECT_EQ(route_if(false, std::nullopt), Route::cufile_compat);
}

}  // namespace
}  // namespace sluice::test
