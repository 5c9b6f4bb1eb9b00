// Machines that forbid some system features. Each test restricts a forked child.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "support/spaces.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

class Forked : public testing::Test {
 protected:
  void expect_auto_works(const Storage& storage) {
    evict(storage.name());
    const Buffer buffer(Space::host, stored_.size());
    read(buffer, storage);
    EXPECT_TRUE(same_bytes(download(buffer), stored_));
  }

  void expect_cold_batch_works(const Storage& storage) {
    evict(storage.name());
    std::vector<std::uint64_t> offsets;
    for (std::uint64_t at = 0; at < stored_.size(); at += 8192) offsets.push_back(at);
    const Buffer buffer(Space::host, stored_.size());
    read_batch(buffer, storage,
               {offsets.data(), offsets.size() * sizeof(std::uint64_t), Space::host});
    EXPECT_TRUE(same_bytes(download(buffer), stored_));
  }

  static void expect_direct_unavailable(const Storage& storage, const char* cause) {
    const Buffer buffer(Space::host, 4096);
    EXPECT_TRUE(fails_with(ErrorKind::unavailable, cause,
                           [&] { read(buffer, storage, 0, {Path::direct}); }));
  }

  Scratch scratch_;
  const Bytes stored_ = random_bytes(8 * mib);
  const Storage storage_{scratch_.file(stored_), Mode::update};
};

TEST_F(Forked, WithIoUringForbiddenAutoWorksAndDirectSaysWhy) {
  if (const auto reason = storage_.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  EXPECT_EQ(0, in_child([&] {
              std::array<sock_filter, 4> filter{
                  {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
              const sock_fprog program{filter.size(), filter.data()};
              ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
              ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
              expect_auto_works(storage_);
              expect_cold_batch_works(storage_);
              expect_direct_unavailable(storage_, "forbidden by seccomp");
            }));
}

TEST_F(Forked, WithoutRootOrMemlockAutoWorksAndARegistrationSaysWhy) {
  if (const auto reason = storage_.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  EXPECT_EQ(0, in_child([&] {
              evict(storage_.name());
              const rlimit small{64 * kib, 64 * kib};
              ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &small), 0);
              constexpr uid_t nobody = 65534;
              ASSERT_TRUE(geteuid() != 0 || setuid(nobody) == 0);
              expect_auto_works(storage_);
              const Buffer buffer(Space::host, mib);
              EXPECT_TRUE(fails_with(ErrorKind::unavailable, "ulimit -l",
                                     [&] { const Registration held(storage_, buffer); }));
            }));
}

TEST_F(Forked, AWriteThatHitsALimitNamesIt) {
  EXPECT_EQ(0, in_child([&] {
              std::signal(SIGXFSZ, SIG_IGN);
              const rlimit small{mib, mib};
              ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
              const Buffer buffer = buffer_with(Space::host, stored_);
              for (const Path path : {Path::automatic, Path::naive, Path::staged, Path::direct}) {
                const Storage storage(scratch_.path("new"), Mode::replace);
                if (storage.why_unavailable(path, Space::host, Direction::write)) continue;
                EXPECT_TRUE(fails_with(ErrorKind::io, "File too large",
                                       [&] { write(storage, buffer, 0, {path}); }));
              }
            }));
  EXPECT_EQ(entries_in(scratch_.directory()), 1);
}

TEST_F(Forked, AChildHasThreadsAndRingsOfItsOwn) {
  const Buffer buffer(Space::host, stored_.size());
  read_async({}, buffer, storage_, 0, {.threads = 4}).wait();
  EXPECT_EQ(0, in_child([&] {
              upload(buffer, Bytes(buffer.size(), 'x'));
              read_async({}, buffer, storage_, 0, {.threads = 4}).wait();
              EXPECT_TRUE(same_bytes(download(buffer), stored_));
            }));
}

TEST_F(Forked, AChildCannotUseItsParentsController) {
  const Storage inherited("emulated:" + storage_.name());
  EXPECT_EQ(0, in_child([&] {
              EXPECT_TRUE(fails_with(ErrorKind::unavailable, "forked child",
                                     [&] { expect_auto_works(inherited); }));
            }));
  expect_auto_works(inherited);
}

TEST_F(Forked, OnTmpfsAutoWorksAndDirectSaysWhy) {
  const std::string name = "/dev/shm/sluice-test-" + std::to_string(getpid());
  put_file(name, stored_);
  const Storage storage(name);
  expect_auto_works(storage);
  expect_cold_batch_works(storage);
  expect_direct_unavailable(storage, "tmpfs");
  std::filesystem::remove(name);
}

}  // namespace
}  // namespace sluice::test
