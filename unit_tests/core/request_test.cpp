#include <thread>

#include "support/spaces.hpp"

namespace sluice::test {
namespace {

using Async = IoConfigTest;

TEST_P(Async, RequestsOutliveTheirStorageAndAddUp) {
  constexpr std::size_t share = 100'001;
  const Bytes stored = random_bytes(40 * share);
  const Buffer buffer(space(), stored.size());
  std::vector<Request> requests;
  {
    const Storage storage = open(scratch_.file(stored));
    for (std::size_t at = 0; at < stored.size(); at += share) {
      requests.push_back(read_async({}, buffer.span(at, share), storage, at, options()));
    }
  }
  EXPECT_EQ(wait_all(requests).bytes(), stored.size());
  EXPECT_TRUE(same_bytes(download(buffer), stored));
  EXPECT_TRUE(requests.front().test());
  EXPECT_EQ(requests.front().wait().bytes(), share);
}

TEST_P(Async, ADroppedRequestHasEnded) {
  const Bytes stored = random_bytes(4 * mib);
  const Buffer buffer(space(), stored.size());
  { const Request dropped = read_async({}, buffer, open(scratch_.file(stored)), 0, options()); }
  EXPECT_TRUE(same_bytes(download(buffer), stored));
}

SLUICE_ON_EVERY_BACKEND(Async, read_configs);

TEST(Requests, WaitAllFinishesTheOthersBeforeItThrows) {
  const Scratch scratch;
  const Bytes stored = random_bytes(4 * mib);
  const Storage storage(scratch.file(stored));
  const Buffer buffer(Space::host, stored.size());
  std::array requests{read_async({}, buffer, storage, 1), read_async({}, buffer, storage)};
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "offset 1 ", [&] { wait_all(requests); }));
  EXPECT_TRUE(requests[1].test());
  EXPECT_TRUE(same_bytes(download(buffer), stored));
}

TEST(Requests, AFailureThatNobodyWaitsForIsReported) {
  const Scratch scratch;
  const Buffer buffer(Space::host, 100);
  testing::internal::CaptureStderr();
  { const Request dropped = read_async({}, buffer, Storage(scratch.file("short"))); }
  EXPECT_NE(testing::internal::GetCapturedStderr().find("it holds only 5 bytes"),
            std::string::npos);
}

TEST(Requests, AnOwnerIsReleasedOnTheCallersThread) {
  const Scratch scratch;
  const Buffer buffer(Space::host, 4);
  std::thread::id releaser;
  Request request = read_async({}, buffer, Storage(scratch.file("data")));
  request.keep_alive(
      std::shared_ptr<void>(nullptr, [&](void*) { releaser = std::this_thread::get_id(); }));
  while (!request.test()) std::this_thread::yield();
  EXPECT_EQ(releaser, std::thread::id());
  request = Request();
  EXPECT_EQ(releaser, std::this_thread::get_id());
}

}  // namespace
}  // namespace sluice::test
