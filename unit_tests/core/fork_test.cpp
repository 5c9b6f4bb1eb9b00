// After a fork, a child's request uses the child's memory or is rejected. The parent is unaffected,
// and neither process hangs.

#include <thread>

#include "device_io/kernel_session.hpp"
#include "nvme/thread_team.hpp"
#include "support/spaces.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

class ForkedChild : public testing::Test {
 protected:
  void expect_read_works(const Options& options = {}) const {
    upload(buffer_, Bytes(buffer_.size(), 'g'));
    read(buffer_, storage_, 0, options);
    EXPECT_TRUE(same_bytes(download(buffer_), stored_));
  }

  Scratch scratch_;
  const Bytes stored_ = random_bytes(2 * mib);
  const Storage storage_{scratch_.file(stored_), Mode::update};
  const Buffer buffer_{Space::host, stored_.size()};
};

TEST_F(ForkedChild, UsesItsOwnCopyOfARegisteredBuffer) {
  if (const auto reason = storage_.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  std::optional<Registration> held(std::in_place, storage_, buffer_);
  const Bytes parents(buffer_.size(), 'p');
  upload(buffer_, parents);
  EXPECT_EQ(0, in_child([&] {
              expect_read_works({Path::direct});
              write(storage_, buffer_, 0, {Path::direct});
              held.reset();
            }));
  EXPECT_TRUE(same_bytes(download(buffer_), parents));
  EXPECT_TRUE(same_bytes(contents_of(storage_.name()), stored_));
  expect_read_works({Path::direct});
}

TEST_F(ForkedChild, ReadsAnInheritedMappingAndMakesItsOwn) {
  std::optional<Registration> held(std::in_place, storage_, Space::host);
  EXPECT_EQ(0, in_child([&] {
              EXPECT_TRUE(same_bytes(download(held->mapping()), stored_));
              expect_read_works();
              held.emplace(storage_, Space::host);
              EXPECT_EQ(read(buffer_, storage_).route(), Route::mapped);
            }));
  EXPECT_EQ(read(buffer_, storage_).route(), Route::mapped);
}

TEST_F(ForkedChild, DoesNotWaitForItsParentsRequests) {
  Request ended = read_async({}, buffer_, storage_);
  drain_requests();
  std::atomic<bool> may_go_on = false;
  const SystemFaults held_up([&](std::size_t size, off_t) {
    while (!may_go_on) std::this_thread::yield();
    return static_cast<ssize_t>(size);
  });
  Request in_flight = read_async({}, buffer_, storage_);
  EXPECT_EQ(0, in_child([&] {
              EXPECT_EQ(ended.wait().bytes(), stored_.size());
              EXPECT_TRUE(in_flight.test());
              EXPECT_TRUE(fails_with(ErrorKind::unavailable, "forked", [&] { in_flight.wait(); }));
              drain_requests();
              EXPECT_EQ(printed_by([&] { in_flight = {}; }), "");
            }));
  may_go_on = true;
  EXPECT_EQ(in_flight.wait().bytes(), stored_.size());
}

TEST_F(ForkedChild, IsRefusedItsParentsKernelReaderAndCanLetGoOfIt) {
  std::optional<detail::KernelService> service(std::in_place, Stream{}, storage_, buffer_, true,
                                               KernelOptions{.rings = 2});
  const detail::RingSet rings = service->rings();
  const auto read_in_kernel = [&](KernelStatus expected) {
    ThreadTeam::run(rings, 1, 1, [&](ThreadTeam::Io& io, auto, auto) {
      EXPECT_EQ(io.submit({buffer_.data(), buffer_.size(), 0}, true, false).status(), expected);
    });
  };
  EXPECT_EQ(
      0, in_child([&] {
        read_in_kernel(KernelStatus::controller_lost);
        EXPECT_TRUE(fails_with(ErrorKind::unavailable, "forked", [&] { (void)service->rings(); }));
        EXPECT_TRUE(fails_with(ErrorKind::unavailable, "forked", [&] { service->collect(); }));
        service.reset();
      }));
  read_in_kernel(KernelStatus::ok);
  EXPECT_EQ(service->collect().bytes(), stored_.size());
  EXPECT_TRUE(same_bytes(download(buffer_), stored_));
}

TEST_F(ForkedChild, IsRefusedAKernelReaderOnItsParentsController) {
  const Storage emulated("emulated:" + storage_.name());
  EXPECT_EQ(0, in_child([&] {
              EXPECT_TRUE(fails_with(ErrorKind::unavailable, "forked", [&] {
                (void)detail::KernelService(Stream{}, emulated, buffer_, true, {.rings = 1});
              }));
            }));
}

TEST_F(ForkedChild, InheritsNoLockThatAnotherThreadHeld) {
  const Storage replacing(scratch_.path("new"), Mode::replace);
  replacing.discard();
  const auto use_every_lock = [&] {
    const Buffer own(Space::host, 4096);
    const Registration held(storage_, Space::host, 0, 4096);
    read(own, storage_);
    read_async({}, own, storage_).wait();
    write(replacing, own);
    (void)Storage(storage_.name()).why_unavailable(Path::direct, Space::host);
  };
  std::vector<std::jthread> busy;
  while (busy.size() < 3) {
    busy.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) use_every_lock();
    });
  }
  for (int forks = 0; forks < 200; ++forks) ASSERT_EQ(0, in_child(use_every_lock));
}

TEST_F(ForkedChild, DoesNotHangOnWhatAnotherThreadWasSettingUp) {
  // Setup happens once per process, so each attempt needs a new child.
  for (int turn = 0; turn < 30; ++turn) {
    ASSERT_EQ(0, in_child([&] {
                const std::jthread first([&] { read_async({}, buffer_, storage_).wait(); });
                std::this_thread::sleep_for(std::chrono::microseconds(turn * 100));
                EXPECT_EQ(0, in_child([&] { read_async({}, buffer_, storage_).wait(); }));
              }));
  }
}

TEST_F(ForkedChild, IsRefusedAGpuThatItsParentHadAskedForAndServesHostPointers) {
  (void)space_of(buffer_.data());
  EXPECT_EQ(0, in_child([&] {
              EXPECT_NE(why_unavailable(Space::cuda).value().find("forked"), std::string::npos);
              EXPECT_EQ(read({buffer_.data(), buffer_.size()}, storage_).bytes(), stored_.size());
            }));
}

TEST_F(ForkedChild, MakesADirectReadFetchItsOutermostPagesAgain) {
  if (const auto reason = storage_.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  std::vector<off_t> plain_reads;
  const SystemFaults counting([&](std::size_t size, off_t offset) {
    plain_reads.push_back(offset);
    return static_cast<ssize_t>(size);
  });
  expect_read_works({Path::direct});
  EXPECT_TRUE(plain_reads.empty());
  const RingFaults forking([](std::size_t size, off_t) {
    in_child([] {});
    return static_cast<ssize_t>(size);
  });
  expect_read_works({Path::direct});
  EXPECT_EQ(plain_reads,
            (std::vector<off_t>{0, static_cast<off_t>(stored_.size() - detail::page_size())}));
}

}  // namespace
}  // namespace sluice::test
