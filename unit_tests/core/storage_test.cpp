#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/rng.hpp"
#include "support/spaces.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

ConstSpan span_of(const Bytes& bytes) { return {bytes.data(), bytes.size(), Space::host}; }

class Opening : public testing::Test {
 protected:
  static testing::AssertionResult refused(const std::string& name, Mode mode, const char* cause) {
    return fails_with(ErrorKind::io, cause, [&] { const Storage storage(name, mode); });
  }
  Scratch scratch_;
};

TEST_F(Opening, NamesWhatIsWrongWithATarget) {
  ASSERT_EQ(mkfifo(scratch_.path("pipe").c_str(), 0600), 0);
  for (const Mode mode : {Mode::read, Mode::update, Mode::create}) {
    EXPECT_TRUE(refused(scratch_.path("pipe"), mode, "FIFO"));
    EXPECT_TRUE(refused(scratch_.directory(), mode, "a directory"));
  }
  EXPECT_TRUE(refused(scratch_.path("pipe"), Mode::replace, "not a regular file"));
  EXPECT_TRUE(refused(scratch_.path("missing"), Mode::read, "No such file"));
  EXPECT_TRUE(refused(scratch_.path("missing"), Mode::update, "No such file"));
  EXPECT_TRUE(refused(scratch_.path("missing/file"), Mode::replace, "No such file"));
  EXPECT_EQ(entries_in(scratch_.directory()), 1);
}

TEST_F(Opening, CreateMakesAMissingFileAndKeepsAnExistingOne) {
  EXPECT_EQ(Storage(scratch_.path("new"), Mode::create).size(), 0);
  write(Storage(scratch_.file("abcdef"), Mode::create), span_of("XY"), 1);
  EXPECT_EQ(contents_of(scratch_.path("data")), "aXYdef");
}

TEST_F(Opening, ReadRefusesWrites) {
  const Storage storage(scratch_.file("abc"));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "reading only",
                         [&] { write(storage, span_of("X")); }));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "use sync()", [&] { storage.commit(); }));
}

TEST_F(Opening, AFileThatOnlyLostItsNameStaysReadable) {
  const Storage storage(scratch_.file("abc"));
  fs::remove(storage.name());
  const Buffer buffer(Space::host, 3);
  read(buffer, storage);
  EXPECT_EQ(download(buffer), "abc");
}

using Replace = Opening;

TEST_F(Replace, WithoutACommitLeavesNoTrace) {
  write(Storage(scratch_.file("old"), Mode::replace), span_of("new"));
  EXPECT_EQ(contents_of(scratch_.path("data")), "old");
  EXPECT_EQ(entries_in(scratch_.directory()), 1);
}

TEST_F(Replace, KeepsPermissionsAndGoesThroughLinks) {
  const auto permissions = fs::perms::owner_all | fs::perms::group_write;
  fs::permissions(scratch_.file("old"), permissions);
  fs::create_symlink("data", scratch_.path("link"));
  const Storage storage(scratch_.path("link"), Mode::replace);
  write(storage, span_of("new"));
  storage.commit();
  EXPECT_TRUE(fs::is_symlink(scratch_.path("link")));
  EXPECT_EQ(contents_of(scratch_.path("data")), "new");
  EXPECT_EQ(fs::status(scratch_.path("data")).permissions(), permissions);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "is committed",
                         [&] { write(storage, span_of("X")); }));
}

TEST_F(Replace, IsRefusedAfterAFailedWrite) {
  const Storage storage(scratch_.file("old"), Mode::replace);
  {
    const SystemFaults full([](std::size_t, off_t) { return -ENOSPC; });
    EXPECT_TRUE(
        fails_with(ErrorKind::io, "No space left", [&] { write(storage, span_of("new")); }));
  }
  EXPECT_TRUE(fails_with(ErrorKind::io, "a write to it failed", [&] { storage.commit(); }));
  EXPECT_EQ(contents_of(storage.name()), "old");
}

TEST_F(Replace, IsRefusedWhileAWriteIsInFlight) {
  const Storage storage(scratch_.file("old"), Mode::replace);
  const Bytes fresh = "new";
  std::atomic<bool> go = false;
  const SystemFaults held([&](std::size_t size, off_t) {
    while (!go) std::this_thread::yield();
    return static_cast<ssize_t>(size);
  });
  Request request = write_async({}, storage, span_of(fresh));
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "wait for the writes", [&] { storage.commit(); }));
  go = true;
  request.wait();
  storage.commit();
  EXPECT_EQ(contents_of(storage.name()), fresh);
}

[[noreturn]] void replace_for_ever(const std::string& name, const std::array<Bytes, 2>& versions) {
  for (std::size_t next = 1;; next ^= 1) {
    const Storage storage(name, Mode::replace);
    write(storage, span_of(versions.at(next)));
    storage.commit();
  }
}

TEST(ForkedReplace, WhenKilledLeavesTheOldFileOrTheNewOne) {
  const Scratch scratch;
  const std::array versions{random_bytes(mib, 1), random_bytes(5 * mib + 1, 2)};
  const std::string name = scratch.file(versions[0]);
  // The generator is static, so that a repeated test picks other delays.
  static Rng rng;
  bool saw_a_commit = false;
  // On a slow disk, later rounds wait longer, until a child reaches a commit.
  for (int round = 0; round < 30 || (!saw_a_commit && round < 40); ++round) {
    const pid_t child = fork();
    if (child == 0) replace_for_ever(name, versions);
    std::this_thread::sleep_for(
        std::chrono::microseconds(rng.below(40'000U << std::max(round - 30, 0))));
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_EQ(WTERMSIG(status), SIGKILL);
    const Bytes found = contents_of(name);
    ASSERT_TRUE(found == versions[0] || found == versions[1]) << "round " << round;
    saw_a_commit |= found == versions[1];
  }
  EXPECT_TRUE(saw_a_commit);
}

TEST(Names, AreTakenInAnyLetterCase) {
  EXPECT_EQ(parse_space("CUDA-Pinned"), Space::cuda_pinned);
  EXPECT_EQ(parse_path("Auto"), Path::automatic);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "choose from auto, naive",
                         [] { (void)parse_path("fast"); }));
}

}  // namespace
}  // namespace sluice::test
