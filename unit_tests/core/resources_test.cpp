#include <thread>

#include "base/permits.hpp"
#include "base/topology.hpp"
#include "base/workers.hpp"
#include "drive/thread_descriptors.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

using Resources = IoConfigTest;

TEST_P(Resources, StayFlatOverManyOpensAndRequests) {
  const std::string name = scratch_.file(random_bytes(256 * kib));
  const Buffer buffer(space(), 256 * kib);
  const auto use = [&](int times) {
    for (int i = 0; i < times; ++i) read(buffer, open(name), 0, options());
  };
  use(20);
  const std::size_t descriptors = entries_in("/proc/self/fd");
  const std::size_t threads = own_threads();
  const std::size_t pinned = pinned_bytes();
  use(path() == Path::automatic ? 2000 : 100);
  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
  EXPECT_EQ(own_threads(), threads);
  EXPECT_EQ(pinned_bytes(), pinned);
}

TEST_P(Resources, ManyThreadsShareOneStorageUnderASmallCap) {
  constexpr std::size_t share = 3 * mib + 1;
  constexpr std::size_t limit = 4 * mib;
  const Bytes stored = random_bytes(6 * share);
  const Storage storage = open(scratch_.file(stored));
  const Buffer buffer(space(), stored.size());
  set_pinned_limit(limit);
  SimulatedGpu* gpu = SimulatedGpu::get();
  if (gpu != nullptr) gpu->reset_most_bytes_pinned();
  {
    std::vector<std::jthread> readers;
    for (std::size_t at = 0; at < stored.size(); at += share) {
      readers.emplace_back([&, at] {
        for (int i = 0; i < 3; ++i) {
          read(Stream{}, buffer.span(at, share), storage, at, options());
          EXPECT_LE(pinned_bytes(), limit);
        }
      });
    }
  }
  set_pinned_limit(default_pinned_limit);
  EXPECT_TRUE(same_bytes(download(buffer), stored));
  EXPECT_LE(gpu != nullptr ? gpu->most_bytes_pinned() : 0, limit);
  release_idle_resources();
  EXPECT_EQ(pinned_bytes(), 0);
}

SLUICE_ON_EVERY_BACKEND(Resources, read_configs);

TEST(PinnedLimit, APieceAboveItIsRefusedRatherThanShrunk) {
  const Scratch scratch;
  const Storage storage(scratch.file(random_bytes(8 * mib)));
  const Buffer buffer(Space::host, 8 * mib);
  set_pinned_limit(min_pinned_limit);
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "exceeds the pinned limit", [&] {
    read(buffer, storage, 0, {.path = Path::staged, .piece = 4 * mib});
  }));
  set_pinned_limit(default_pinned_limit);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "at least", [] { set_pinned_limit(1); }));
}

TEST(ThreadDescriptors, AreBoundedForAllFilesAndGoWithTheirStorage) {
  const Scratch scratch;
  const Bytes stored = random_bytes(4096);
  const std::string name = scratch.file(stored);
  const std::size_t before = entries_in("/proc/self/fd");
  {
    std::vector<Storage> storages;
    while (storages.size() < 10) storages.emplace_back(name);
    const std::size_t shared = entries_in("/proc/self/fd");
    for (int threads = 0; threads < 12; ++threads) {
      const std::jthread reader([&] {
        for (const Storage& storage : storages) {
          for (std::size_t at = 0; at < 512; ++at) {
            char byte = 0;
            read(Span(&byte, 1, Space::host), storage, at);
            ASSERT_EQ(byte, stored[at]);
          }
        }
      });
    }
    EXPECT_EQ(entries_in("/proc/self/fd"), shared + detail::ThreadDescriptors::most_open);
  }
  EXPECT_EQ(entries_in("/proc/self/fd"), before);
}

TEST(Workers, AreEachWokenOnceHoweverGrantsOverlap) {
  using namespace std::chrono_literals;
  constexpr unsigned count = 3;
  detail::Permits permits;
  for (int round = 0; round < 100; ++round) {
    std::atomic<unsigned> served = 0;
    std::vector<std::jthread> threads;
    while (threads.size() < count) {
      threads.emplace_back([&] {
        permits.take();
        ++served;
      });
    }
    // After this delay, some of the waiting threads are asleep and some are not.
    std::this_thread::sleep_for(round * 4us);
    while (threads.size() < std::size_t{2} * count) threads.emplace_back([&] { permits.grant(1); });
    for (int tries = 0; tries < 50'000 && served < count; ++tries)
      std::this_thread::sleep_for(100us);
    EXPECT_EQ(served, count);
    permits.grant(count - served);
  }
}

TEST(Workers, GoOnToAJobThatStartedWhileTheyWereBusy) {
  using namespace std::chrono_literals;
  const unsigned workers = std::max(detail::default_threads(detail::any_node), 2U);
  const auto await = [](const auto& condition) {
    for (int tries = 0; tries < 10'000 && !condition(); ++tries) std::this_thread::sleep_for(1ms);
  };
  std::atomic<unsigned> in_first = 0;
  std::atomic<unsigned> in_second = 0;
  const std::jthread first([&] {
    detail::Pieces pieces(workers, 1);
    detail::run_threads(pieces, {workers, detail::any_node}, [&](unsigned) {
      ++in_first;
      await([&] { return in_second > 0; });
    });
  });
  await([&] { return in_first == workers; });
  detail::Pieces pieces(workers, 1);
  detail::run_threads(pieces, {workers, detail::any_node}, [&](unsigned) {
    ++in_second;
    await([&] { return in_second == workers; });
  });
  EXPECT_EQ(in_second, workers);
}

}  // namespace
}  // namespace sluice::test
