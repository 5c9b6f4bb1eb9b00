// Runs the cache on host threads that simulate warps, so that the sanitizers see many groups of
// many threads at once. The software controller is treated as a real drive.

#include <random>

#include <sluice/cache/cache_access.hpp>

#include "device_io/cache_session.hpp"
#include "nvme/rig.hpp"
#include "nvme/thread_team.hpp"

namespace sluice::test {
namespace {

using detail::CacheAccess;
using detail::CacheSession;

class CoalescedGroups : public testing::Test {
 protected:
  /// The array has 4-byte words, and starts at an offset that is not block-aligned.
  static constexpr std::size_t words = 200'003;
  static constexpr std::size_t offset = 1036;

  const detail::CacheLayout& start(const CacheOptions& options, int concurrency = 4) {
    session_.emplace(Stream{}, concurrency,
                     detail::CachedRange(Storage(rig_.state), offset, words, 4), options);
    return session_->begin([] {});
  }

  [[nodiscard]] std::string_view stored(std::size_t first, std::size_t count) const {
    return std::string_view(rig_.medium->bytes).substr(offset + 4 * first, 4 * count);
  }

  void expect_value(const CacheAccess<ThreadTeam>& access, std::size_t index) const {
    const auto value = access.value_at<std::uint32_t>(index);
    EXPECT_TRUE(same_bytes({reinterpret_cast<const char*>(&value), 4}, stored(index, 1))) << index;
  }

  Rig<> rig_{{.scatters_pages = true}};
  std::optional<CacheSession> session_;
};

TEST_F(CoalescedGroups, OfAnyWidthGetTheirValuesAndRowsFromACacheOfAnySize) {
  for (const std::uint32_t width : {1, 3, 8}) {
    for (const std::size_t cache_bytes : {2 * kib, 24 * kib, 512 * kib}) {
      const auto& layout = start({.cache_bytes = cache_bytes, .line_bytes = kib});
      std::atomic<std::uint64_t> bytes_used = 0;
      ThreadTeam::run(3, width, [&](const ThreadTeam& group) {
        const CacheAccess access(group, layout);
        std::mt19937_64 random(group.number() * 100 + group.rank());
        for (std::uint32_t turn = 0; turn < 48 / width; ++turn) {
          // Every second iteration concentrates on a few cache lines.
          const std::size_t room = turn % 2 == 0 ? words : 1500;
          expect_value(access, random() % room);
          const std::size_t unit = random() % 2 == 0 ? 4 : 1;
          const std::size_t count = random() % 150 * unit;
          const std::size_t first = random() % (room - count) / unit * unit;
          Bytes row(4 * count + 16, 'g');
          EXPECT_EQ(access.read(reinterpret_cast<std::byte*>(row.data()), first, count),
                    KernelStatus::ok);
          EXPECT_TRUE(same_bytes(row, Bytes(stored(first, count)) + Bytes(16, 'g')));
          bytes_used += 4 + 4 * count;
        }
      });
      const Receipt receipt = session_->collect();
      const CacheStatistics statistics = session_->statistics();
      EXPECT_EQ(statistics.bytes_used, bytes_used);
      EXPECT_NEAR(receipt.bytes(), statistics.misses * kib, 2 * kib) << "the last line is short";
      EXPECT_EQ(statistics.evictions,
                statistics.misses - std::min(statistics.misses, cache_bytes / kib));
    }
  }
}

TEST_F(CoalescedGroups, ThatMissOneLineMakeOneRead) {
  const auto& layout = start({.cache_bytes = 512 * kib});
  ThreadTeam::run(6, 5, [&](const ThreadTeam& group) {
    expect_value({group, layout}, 2048 + group.number() * 5 + group.rank());
  });
  EXPECT_EQ(session_->collect().bytes(), 4096);
  EXPECT_EQ(session_->statistics().hits, 29);
}

TEST_F(CoalescedGroups, NeverKeepBytesThatWereOverwrittenAsTheyCopied) {
  // Six lines share four slots, and a copy takes as long as a fill.
  const auto& layout = start({.cache_bytes = 512 * kib, .line_bytes = 128 * kib});
  constexpr std::size_t count = 32 * kib;
  ThreadTeam::run(4, 1, [&](const ThreadTeam& group) {
    std::mt19937 random(group.number());
    Bytes row(4 * count, 'g');
    for (int turn = 0; turn < 300; ++turn) {
      const std::size_t first = random() % (words / count) * count;
      CacheAccess(group, layout).read(reinterpret_cast<std::byte*>(row.data()), first, count);
      ASSERT_TRUE(same_bytes(row, stored(first, count)));
    }
  });
  (void)session_->collect();
  EXPECT_GT(session_->statistics().evictions, 100);
  EXPECT_GT(session_->statistics().hits, 100);
}

TEST_F(CoalescedGroups, GetZerosAndAStatusForALineThatFailsAndItsBytesOnceItReads) {
  struct BadBlockMedium : MemoryMedium {
    using MemoryMedium::MemoryMedium;
    int read(std::byte* to, std::size_t size, std::uint64_t at) override {
      (void)MemoryMedium::read(to, size, at);
      return is_bad && at <= 6 * page && 6 * page < at + size ? EIO : 0;
    }
    std::atomic<bool> is_bad = true;
  };
  const auto medium = std::make_shared<BadBlockMedium>(rig_.medium->bytes);
  rig_ = Rig<>({.namespaces = {{medium}}});
  const auto& layout = start({.cache_bytes = 512 * kib});
  const auto read_line = [&](KernelStatus status, const Bytes& expected) {
    ThreadTeam::run(3, 4, [&](const ThreadTeam& group) {
      Bytes row(expected.size(), 'g');
      EXPECT_EQ(
          CacheAccess(group, layout).read(reinterpret_cast<std::byte*>(row.data()), 5 * kib, kib),
          status);
      EXPECT_TRUE(same_bytes(row, expected));
    });
  };
  read_line(KernelStatus::drive_error, Bytes(page, 0));
  EXPECT_TRUE(fails_with(ErrorKind::io, "Unrecovered Read Error", [&] { session_->collect(); }));
  medium->is_bad = false;
  (void)session_->begin([] {});
  read_line(KernelStatus::ok, Bytes(stored(5 * kib, kib)));
  EXPECT_EQ(session_->collect().bytes(), page);
}

TEST_F(CoalescedGroups, SeeWhatHasBeenWrittenToTheDriveSinceTheLastKernel) {
  const auto& layout = start({});
  const auto look = [&] {
    (void)session_->begin([] {});
    ThreadTeam::run(1, 1, [&](const ThreadTeam& group) { expect_value({group, layout}, 7); });
  };
  const auto overwrite = [&](char value) {
    rig_.move(Direction::write, buffer_with(Space::host, Bytes(2 * page, value)), 0);
  };
  look();
  EXPECT_EQ(session_->collect().bytes(), page);
  look();
  EXPECT_EQ(session_->collect().bytes(), 0);
  overwrite('a');
  look();
  EXPECT_EQ(session_->collect().bytes(), page);

  const Buffer fresh = buffer_with(Space::host, Bytes(2 * page, 'b'));
  detail::KernelSession writer(rig_.state, {}, fresh, false, {.rings = 1});
  ThreadTeam::run_alone(writer.begin(), [&](ThreadTeam::Io& io) {
    EXPECT_EQ(io.submit({fresh.data(), fresh.size(), 0}, false, false).status(), KernelStatus::ok);
  });
  (void)writer.collect();
  look();
  overwrite('c');
  EXPECT_TRUE(fails_with(ErrorKind::io, "has changed while", [&] { session_->collect(); }));
}

}  // namespace
}  // namespace sluice::test
