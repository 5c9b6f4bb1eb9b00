// A process at one of its limits, or with its standard descriptors closed.

#include <fcntl.h>
#include <sys/mman.h>

#include <list>
#include <map>

#include "base/container.hpp"
#include "device_io/kernel_session.hpp"
#include "drive/uring_queue.hpp"
#include "nvme/thread_team.hpp"
#include "support/process_limits.hpp"
#include "support/spaces.hpp"
#include "support/stripes.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

class ForkedLimits : public testing::Test {
 protected:
  /// The transfer is large enough for `auto` to prefer threads and io_uring.
  void expect_auto_works(const Storage& out) const {
    upload(buffer_, stored_);
    write_async({}, out, buffer_).wait();
    upload(buffer_, Bytes(stored_.size(), 'g'));
    Request polled = read_async({}, buffer_, out);
    while (!polled.test()) {
    }
    EXPECT_EQ(polled.wait().bytes(), stored_.size());
    EXPECT_TRUE(same_bytes(download(buffer_), stored_));
    const Request drained = read_async({}, buffer_, storage_);
    drain_requests();
    EXPECT_TRUE(drained.test());
  }

  Scratch scratch_;
  const Bytes stored_ = random_bytes(8 * mib);
  const Storage storage_{scratch_.file(stored_), Mode::update};
  const Buffer buffer_{Space::host, stored_.size()};
};

TEST_F(ForkedLimits, WithNoThreadLeftRequestsAndHostKernelsStillRun) {
  EXPECT_EQ(
      0, in_child([&] {
        const Storage out(scratch_.path("new"), Mode::replace);
        out.discard();
        (void)out.why_unavailable(Path::direct, Space::host);
        // The limit applies neither to root nor to the workers that io_uring starts for root.
        ASSERT_TRUE(geteuid() != 0 || setuid(54321) == 0);
        const LoweredLimit threads(RLIMIT_NPROC, 1);
        expect_auto_works(out);
        detail::KernelSession session(storage_.state(), {}, buffer_, true, {.rings = 1});
        ThreadTeam::run_alone(session.begin(), [&](ThreadTeam::Io& io) {
          EXPECT_EQ(io.submit({buffer_.data(), mib, 0}, true, false).status(), KernelStatus::ok);
        });
        EXPECT_EQ(session.collect().bytes(), mib);
      }));
}

TEST_F(ForkedLimits, WithNoDescriptorLeftAutoWorksAndOpeningSaysWhy) {
  EXPECT_EQ(0, in_child([&] {
              const Storage out(scratch_.path("new"), Mode::replace);
              out.discard();
              evict(storage_.name());
              const NoMoreDescriptors none;
              expect_auto_works(out);
              for (const Mode mode : {Mode::read, Mode::replace}) {
                EXPECT_TRUE(fails_with(ErrorKind::io, "Too many open files",
                                       [&] { (void)Storage(storage_.name(), mode); }));
              }
            }));
}

TEST_F(ForkedLimits, AWritePastTheFileSizeLimitIsAnErrorAndNoSignal) {
  const StripeFiles files(scratch_, "", 2, mib);
  EXPECT_EQ(0, in_child([&] {
              const LoweredLimit small(RLIMIT_FSIZE, 3'000'000);
              for (const Storage& storage :
                   {storage_, Storage("emulated:" + storage_.name(), Mode::update),
                    Storage::striped(files.names(), mib, Mode::update)}) {
                for (const Path path : all_paths) {
                  if (storage.why_unavailable(path, Space::host, Direction::write)) continue;
                  EXPECT_TRUE(fails_with(ErrorKind::io, "File too large",
                                         [&] { write(storage, buffer_, 0, {path}); }));
                }
              }
              detail::KernelSession session(storage_.state(), {}, buffer_, true, {.rings = 1});
              ThreadTeam::run_alone(session.begin(), [&](ThreadTeam::Io& io) {
                (void)io.submit({buffer_.data(), 4096, 4 * mib}, false, false);
              });
              EXPECT_TRUE(fails_with(ErrorKind::io, "File too large", [&] { session.collect(); }));
            }));
  EXPECT_TRUE(same_bytes(contents_of(storage_.name()), stored_));
}

TEST_F(ForkedLimits, InAFolderThatIsGoneTheErrorIsSluicesOwn) {
  EXPECT_EQ(
      0, in_child([&] {
        fs::create_directory(scratch_.path("gone"));
        fs::current_path(scratch_.path("gone"));
        fs::remove(scratch_.path("gone"));
        for (const Mode mode : {Mode::read, Mode::replace})
          EXPECT_TRUE(fails_with(ErrorKind::io, "which folder", [&] { (void)Storage("x", mode); }));
      }));
}

TEST_F(ForkedLimits, NoFileTakesTheNumberOfAClosedStandardDescriptor) {
  EXPECT_EQ(0, in_child([&] {
              const int report = dup(STDOUT_FILENO);
              for (int number = 0; number < 3; ++number) close(number);
              const Storage out(scratch_.path("new"), Mode::replace);
              const Storage emulated("emulated:" + storage_.name(), Mode::update);
              expect_auto_works(out);
              const bool has_direct = !out.why_unavailable(Path::direct, Space::host);
              const Registration held(out, has_direct ? buffer_.span(0, 4096) : buffer_.span(0, 0));
              int open_ones = 0;
              for (int number = 0; number < 3; ++number) open_ones += fcntl(number, F_GETFD) >= 0;
              dup2(report, STDOUT_FILENO);
              EXPECT_EQ(open_ones, 0);
              out.commit();
            }));
}

TEST(Descriptors, StayFewWithManyMembersRequestsAndRegistrations) {
  const Scratch scratch;
  const Bytes stored = random_bytes(8 * mib);
  const StripeFiles files(scratch, stored, 32, 64 * kib);
  const Buffer buffer(Space::host, stored.size());
  // Each ring would count a whole huge page against an unprivileged user's 8 MiB lock limit.
  madvise(buffer.data(), buffer.size(), MADV_NOHUGEPAGE);
  release_idle_resources();
  const std::size_t before = entries_in("/proc/self/fd");
  {
    const Storage storage = Storage::striped(files.names(), files.stripe);
    if (const auto reason = storage.why_unavailable(Path::direct, Space::host))
      GTEST_SKIP() << *reason;
    std::list<Registration> held;
    for (std::size_t page = 0; page < 200; ++page)
      held.emplace_back(storage, buffer.span(page * 4096, 4096));
    read(buffer, storage, 0, {.path = Path::direct, .threads = 32, .piece = 4096});
    EXPECT_TRUE(same_bytes(download(buffer), stored));
    EXPECT_LE(entries_in("/proc/self/fd"), before + 2 * 32 + 2 * detail::most_kept_rings);
  }
  EXPECT_LE(entries_in("/proc/self/fd"), before + detail::most_kept_rings);
}

/// Uses a mock /proc and /sys.
class Containers : public testing::Test {
 protected:
  detail::ContainerLimits limits_with(const std::map<std::string, std::string>& files) const {
    for (const auto& [name, text] : files) {
      fs::create_directories(fs::path(scratch_.path(name)).parent_path());
      put_file(scratch_.path(name), text + "\n");
    }
    return detail::ContainerLimits(scratch_.directory());
  }

  Scratch scratch_;
};

TEST_F(Containers, OfVersionTwoAreBoundByEveryGroupAboveThem) {
  const auto limits = limits_with(
      {{"proc/self/cgroup", "0::/job/step"},
       {"proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"},
       {"sys/fs/cgroup/job/cpu.max", "250000 100000"},
       {"sys/fs/cgroup/job/memory.max", "4096000"},
       {"sys/fs/cgroup/job/step/cpu.max", "max 100000"},
       {"sys/fs/cgroup/job/step/memory.max", "8192000"}});
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.memory_bytes, 4096000);
}

TEST_F(Containers, OfVersionOneAreFoundWhereOnlyTheirOwnGroupIsMounted) {
  const auto limits = limits_with(
      {{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/ab\n3:memory:/docker/ab"},
       {"proc/self/mountinfo",
        "31 20 0:27 /docker/ab /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "32 20 0:28 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory"},
       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000"},
       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"}});
  EXPECT_EQ(limits.cpus, 1);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
  EXPECT_EQ(limits_with({{"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"}}).cpus, std::nullopt);
}

}  // namespace
}  // namespace sluice::test
