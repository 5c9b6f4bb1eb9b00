// Cancellation, and the order in which requests are served. A mock drive controls each request's
// progress.

#include <thread>

#include "base/workers.hpp"
#include "storage/storage_state.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;

/// A mock drive that is filled with 'd', and blocks every transfer until the test releases it.
class HeldDrive : public detail::Drive {
 public:
  HeldDrive() : Drive("held", {.is_file = true}) {}

  std::uint64_t size() override { return gib; }
  void sync() override {}
  void move(detail::Command command) override {
    ++moves;
    for (int tries = 0; tries < 20'000 && !is_open; ++tries) std::this_thread::sleep_for(1ms);
    if (!is_open) has_given_up = true;
    if (command.direction == Direction::read)
      std::fill_n(command.memory, command.size, std::byte{'d'});
  }
  void require_queues() override { throw Error(ErrorKind::unavailable, "no queues"); }
  detail::Alignment queue_alignment(Direction /*direction*/) override { return {}; }
  std::unique_ptr<detail::IoQueue> open_queue(unsigned /*depth*/,
                                              detail::PreparedBuffer* /*buffer*/,
                                              detail::QueueWait /*wait*/) override {
    return nullptr;
  }
  std::unique_ptr<detail::PreparedBuffer> prepare(ConstSpan /*buffer*/,
                                                  detail::Access /*access*/) override {
    return nullptr;
  }

  void await_moves(unsigned count) const {
    for (int tries = 0; tries < 10'000 && moves < count; ++tries) std::this_thread::sleep_for(1ms);
    ASSERT_GE(moves, count);
  }

  std::atomic<unsigned> moves = 0;
  std::atomic<bool> is_open = false;
  std::atomic<bool> has_given_up = false;
};

class Cancel : public IoConfigTest {
 protected:
  /// Starts `count` single-threaded requests, each of which occupies one worker.
  std::vector<Request> occupy_all_workers(std::size_t count) {
    std::vector<Request> requests;
    while (occupied_.size() < count) occupied_.emplace_back(space(), buffer_.size());
    requests.reserve(count);
    for (const Buffer& buffer : occupied_)
      requests.push_back(read_async({}, buffer, held_, 0, one_thread_));
    drive_->await_moves(detail::most_tasks);
    return requests;
  }

  void SetUp() override {
    IoConfigTest::SetUp();
    if (!IsSkipped()) buffer_ = Buffer(space(), 2 * mib);
  }

  const Options one_thread_{.threads = 1, .piece = piece, .page_cache = PageCache::use};
  const std::shared_ptr<HeldDrive> drive_ = std::make_shared<HeldDrive>();
  const Storage held_ = detail::storage_of({drive_}, Mode::update);
  Buffer buffer_{Space::host, 0};
  std::vector<Buffer> occupied_;
};

TEST_P(Cancel, StopsARunningRequestAtItsNextPiece) {
  for (const Direction direction : {Direction::read, Direction::write}) {
    drive_->is_open = false;
    drive_->moves = 0;
    Request request = direction == Direction::read
                          ? read_async({}, buffer_, held_, 0, one_thread_)
                          : write_async({}, held_, buffer_, 0, one_thread_);
    drive_->await_moves(1);
    request.cancel();
    EXPECT_FALSE(request.test()) << "it still uses its memory";
    drive_->is_open = true;
    EXPECT_TRUE(fails_with(ErrorKind::cancelled, "cancelled", [&] { request.wait(); }));
    // A write has three pieces in flight.
    EXPECT_LE(drive_->moves, 3);
  }
}

TEST_P(Cancel, AWaitWithALimitLeavesTheRequestRunning) {
  Request request = read_async({}, buffer_, held_, 0, one_thread_);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(request.test_for(-1s));
  EXPECT_FALSE(request.test_for(20ms));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  drive_->is_open = true;
  EXPECT_TRUE(request.test_for(std::chrono::nanoseconds::max()));
  EXPECT_EQ(request.wait().bytes(), buffer_.size());
}

TEST_P(Cancel, StopsALargeWriteWithDefaultOptions) {
  const Buffer large(space(), 64 * mib);
  Request request = write_async({}, held_, large);
  drive_->await_moves(1);
  request.cancel();
  drive_->is_open = true;
  EXPECT_TRUE(fails_with(ErrorKind::cancelled, "cancelled", [&] { request.wait(); }));
}

TEST_P(Cancel, EndsAWaitingRequestAtOnceAndASmallOnePassesThemAll) {
  std::vector<Request> large = occupy_all_workers(detail::most_tasks + 5);
  const Buffer untouched = buffer_with(space(), Bytes(buffer_.size(), 'g'));
  Request waiting = read_async({}, untouched, held_, 0, one_thread_);
  waiting.cancel();
  EXPECT_TRUE(waiting.test());
  EXPECT_TRUE(fails_with(ErrorKind::cancelled, "cancelled", [&] { waiting.wait(); }));

  const Buffer small(space(), 5);
  const Storage storage(scratch_.file("small"));
  read_async({}, small, storage).wait();
  EXPECT_EQ(download(small), "small");
  EXPECT_EQ(drive_->moves, detail::most_tasks) << "none of the large ones has moved on";

  for (const Request& request : large) request.cancel();
  const Request first = std::move(large.front());
  drive_->is_open = true;
  EXPECT_EQ(printed_by([&] { large.clear(); }), "") << "a cancelled request is no unseen failure";
  EXPECT_TRUE(same_bytes(download(untouched), Bytes(buffer_.size(), 'g')));
}

TEST_P(Cancel, ReadsThatAreStuckWithAllOfTheRingHoldUpNoOther) {
  const Buffer large(space(), 48 * mib);
  Request stuck = read_async({}, large, held_, 0, {Path::staged, 6, 0, 8 * mib, PageCache::use});
  drive_->await_moves(6);
  read(Stream{}, buffer_.span(0, 5), Storage(scratch_.file("small")), 0, {Path::staged});
  EXPECT_EQ(download(buffer_.span(0, 5)), "small");
  EXPECT_FALSE(drive_->has_given_up);
  drive_->is_open = true;
  EXPECT_EQ(stuck.wait().bytes(), large.size());
}

TEST_P(Cancel, LeavesAFinishedRequestItsOutcome) {
  Request request = read_async({}, buffer_.span(0, 4), Storage(scratch_.file("data")));
  while (!request.test()) std::this_thread::yield();
  request.cancel();
  EXPECT_EQ(request.wait().bytes(), 4);
  Request().cancel();
}

TEST_P(Cancel, KeepsAReplacedFileFromBeingCommitted) {
  std::vector<Request> others = occupy_all_workers(detail::most_tasks);
  const Storage out(scratch_.file("old"), Mode::replace);
  write_async({}, out, buffer_).cancel();
  EXPECT_TRUE(fails_with(ErrorKind::io, "", [&] { out.commit(); }));
  EXPECT_EQ(contents_of(data_file()), "old");
  for (const Request& request : others) request.cancel();
  drive_->is_open = true;
}

SLUICE_ON_EVERY_BACKEND(Cancel, spaces_of);

}  // namespace
}  // namespace sluice::test
