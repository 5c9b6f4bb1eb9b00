// Concurrent writes to different bytes of one block must all survive, whoever makes them.

#include <fstream>
#include <list>

#include "device_io/kernel_session.hpp"
#include "nvme/rig.hpp"
#include "nvme/thread_team.hpp"
#include "support/simulated_gpu.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

using detail::KernelSession;

/// Increments one word of a storage repeatedly, and returns how often the last write was undone.
int undone_of(int writes, const Storage& storage, std::uint64_t offset,
              const std::function<void(std::uint64_t)>& put) {
  int undone = 0;
  for (std::uint64_t value = 1, found = 0; value <= static_cast<std::uint64_t>(writes); ++value) {
    put(value);
    std::this_thread::yield();
    read(Stream{}, {&found, sizeof found, Space::host}, storage, offset);
    undone += found != value ? 1 : 0;
  }
  return undone;
}

int undone_of_host(int writes, const Storage& storage, std::uint64_t offset) {
  return undone_of(writes, storage, offset, [&](std::uint64_t value) {
    write(Stream{}, storage, {&value, sizeof value, Space::host}, offset);
  });
}

int undone_of_kernel(int writes, const Storage& storage, std::uint64_t offset) {
  std::uint64_t word = 0;
  KernelSession session(storage.state(), {}, {&word, sizeof word, Space::host}, true,
                        {.rings = 1, .threads = 1});
  int undone = 0;
  ThreadTeam::run_alone(session.begin(), [&](ThreadTeam::Io& io) {
    undone = undone_of(writes, storage, offset, [&](std::uint64_t value) {
      word = value;
      (void)io.submit({reinterpret_cast<std::byte*>(&word), sizeof word, offset}, false, false);
    });
  });
  session.collect();
  return undone;
}

void expect_host_and_two_readers_lose_nothing(const Storage& storage) {
  const std::jthread first([&] { EXPECT_EQ(undone_of_kernel(2000, storage, 8), 0); });
  const std::jthread second([&] { EXPECT_EQ(undone_of_kernel(2000, storage, 16), 0); });
  EXPECT_EQ(undone_of_host(2000, storage, 24), 0);
}

TEST(Edges, OfADriveAreLockedAgainstTheHostAndOtherReaders) {
  /// A medium that lets other threads run between the read and the write of a block.
  struct YieldingMedium : MemoryMedium {
    using MemoryMedium::MemoryMedium;
    int read(std::byte* to, std::size_t size, std::uint64_t offset) override {
      const std::lock_guard lock(mutex);
      return MemoryMedium::read(to, size, offset);
    }
    int write(const std::byte* from, std::size_t size, std::uint64_t offset) override {
      std::this_thread::yield();
      const std::lock_guard lock(mutex);
      return MemoryMedium::write(from, size, offset);
    }
    std::mutex mutex;
  };
  const Rig rig({.namespaces = {{std::make_shared<YieldingMedium>(random_bytes(mib))}}});
  expect_host_and_two_readers_lose_nothing(Storage(rig.state));
}

TEST(Edges, OfADriveHaveRoomForALimitedNumberOfReaders) {
  const Rig rig;
  const Buffer buffer(Space::host, page);
  std::list<KernelSession> sessions;
  const auto add = [&] {
    sessions.emplace_back(rig.state, Stream{}, buffer, true, KernelOptions{.rings = 1});
  };
  while (sessions.size() < detail::edge_parties - 1) add();
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "at most 15", add));
  sessions.pop_front();
  EXPECT_NO_THROW(add());
}

TEST(Edges, OfAFileAreWrittenWithoutTheirBlock) {
  const Scratch scratch;
  const std::string file = scratch.file(random_bytes(mib));
  expect_host_and_two_readers_lose_nothing(Storage(file, Mode::update));
  expect_host_and_two_readers_lose_nothing(Storage("emulated:" + file, Mode::update));
}

using Neighbours = IoConfigTest;

TEST_P(Neighbours, AnotherProgramsWriteSurvivesAtAnyMomentOfOurs) {
  if (SimulatedGpu* gpu = SimulatedGpu::get()) gpu->direct_driver = true;
  Bytes expected = random_bytes(3 * page);
  const Storage storage = open(scratch_.file(expected), Mode::update);
  const Bytes fresh = random_bytes(2 * page - 200, 2);
  const Buffer memory = buffer_with(space(), fresh);
  {
    // Before each of our plain writes, the other program changes the bytes on both sides.
    std::mutex mutex;
    const SystemFaults meddling([&](std::size_t size, off_t) {
      const std::lock_guard lock(mutex);
      std::fstream other(data_file(), std::ios::in | std::ios::out | std::ios::binary);
      for (const std::streamoff at : {99L, static_cast<std::streamoff>(100 + fresh.size())})
        other.seekp(at).put(++expected[static_cast<std::size_t>(at)]);
      return static_cast<ssize_t>(size);
    });
    const Receipt receipt = write(storage, memory, 100, options());
    if (path() == Path::cufile && SimulatedGpu::get() != nullptr) {
      EXPECT_EQ(receipt.bounced_bytes(), fresh.size()) << "cuFile would rewrite both pages";
    }
  }
  EXPECT_TRUE(same_bytes(contents_of(data_file()), expected.replace(100, fresh.size(), fresh)));
}

SLUICE_ON_EVERY_BACKEND(Neighbours, write_configs);

}  // namespace
}  // namespace sluice::test
