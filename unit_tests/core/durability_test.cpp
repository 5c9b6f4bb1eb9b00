// Linux reports a lost write only once. Sluice must not report success on any later call.

#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "nvme/rig.hpp"
#include "support/process_limits.hpp"
#include "support/stripes.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

class Durability : public testing::Test {
 protected:
  [[nodiscard]] Storage written(Mode mode) const {
    Storage storage(file_, mode);
    write(storage, ConstSpan("new", 3, Space::host));
    return storage;
  }

  /// Runs `action` while every sync of a file, or of a folder, fails.
  static void expect_failure_of(bool folders, const std::function<void()>& action) {
    const SyncFaults faults([&](bool is_folder) { return is_folder == folders ? ENOSPC : 0; });
    EXPECT_TRUE(fails_with(ErrorKind::io, "No space left", action));
  }

  static void expect_stuck(const std::function<void()>& action) {
    EXPECT_TRUE(fails_with(ErrorKind::io, "an earlier attempt", action));
  }

  Scratch scratch_;
  const std::string file_ = scratch_.file("old");
};

TEST_F(Durability, AFailedSyncSticksOnEveryKindOfFile) {
  for (const Storage& storage :
       {Storage(file_, Mode::update), Storage(file_, Mode::create), Storage(file_, Mode::replace),
        Storage("emulated:" + file_, Mode::update)}) {
    expect_failure_of(false, [&] { storage.sync(); });
    expect_stuck([&] { storage.sync(); });
  }
}

TEST_F(Durability, AFailedSyncOfOneMemberSticksToTheSet) {
  const StripeFiles files(scratch_, random_bytes(mib), 2, 64 * kib);
  const Storage storage = Storage::striped(files.names(), files.stripe, Mode::update);
  release_idle_resources();
  {
    // Forces the work onto this thread, whose syncs fail.
    const NoMoreThreads alone;
    expect_failure_of(false, [&] { storage.sync(); });
  }
  expect_stuck([&] { storage.sync(); });
}

TEST_F(Durability, AFailedFlushOfADriveSticks) {
  struct FailingFlushMedium : MemoryMedium {
    using MemoryMedium::MemoryMedium;
    int flush() override { return flushes++ == 0 ? EIO : 0; }
  };
  Rig rig({.namespaces = {{std::make_shared<FailingFlushMedium>(random_bytes(mib))}}});
  const Storage drive(rig.state);
  write(drive, buffer_with(Space::host, Bytes(page, 'n')));
  EXPECT_TRUE(fails_with(ErrorKind::io, "Write Fault", [&] { drive.sync(); }));
  expect_stuck([&] { drive.sync(); });
}

TEST_F(Durability, AFailureAtTheShutdownOfAControllerIsPrinted) {
  const std::string printed = printed_by([&] {
    const SyncFaults faults([](bool) { return EIO; });
    write(Storage("emulated:" + file_, Mode::update), ConstSpan("new", 3, Space::host));
  });
  EXPECT_NE(printed.find("cannot make " + file_ + " durable"), std::string::npos) << printed;
}

TEST_F(Durability, NothingIsCommittedAfterAFailedSyncOrCommit) {
  for (const auto first : {&Storage::sync, &Storage::commit}) {
    const Storage storage = written(Mode::replace);
    expect_failure_of(false, [&] { (storage.*first)(); });
    expect_stuck([&] { storage.commit(); });
    EXPECT_EQ(contents_of(file_), "old");
  }
}

TEST_F(Durability, AFailureToMakeTheNameDurableSticks) {
  const Storage created = written(Mode::create);
  expect_failure_of(true, [&] { created.sync(); });
  expect_stuck([&] { created.sync(); });

  const Storage replacing = written(Mode::replace);
  expect_failure_of(true, [&] { replacing.commit(); });
  expect_stuck([&] { replacing.commit(); });
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "is committed",
                         [&] { write(replacing, ConstSpan("x", 1, Space::host)); }));
}

TEST_F(Durability, ASyncBesideOneThatFailsFailsToo) {
  const Storage storage = written(Mode::update);
  std::thread other;
  const SyncFaults faults([&](bool) {
    other = std::thread([&] { expect_stuck([&] { storage.sync(); }); });
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    return EIO;
  });
  EXPECT_THROW(storage.sync(), Error);
  other.join();
}

TEST_F(Durability, AReplacementThatIsDroppedSaysSoUnlessTheCallerKnows) {
  const auto says_so = [&](const std::function<void(const Storage&)>& then) {
    const std::string printed = printed_by([&] {
      try {
        then(written(Mode::replace));
      } catch (const std::logic_error&) {
      }
    });
    return printed.find("only commit() keeps it") != std::string::npos;
  };
  EXPECT_TRUE(says_so([](const Storage&) {}));
  EXPECT_TRUE(says_so([](const Storage& storage) { storage.sync(); }));
  EXPECT_TRUE(says_so([](const Storage& storage) {
    storage.sync();
    throw std::logic_error("after the sync");
  }));
  EXPECT_FALSE(says_so([](const Storage&) { throw std::logic_error("before any promise"); }));
  EXPECT_FALSE(says_so([](const Storage& storage) {
    storage.discard();
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "discarded", [&] { storage.commit(); }));
  }));
  EXPECT_EQ(contents_of(file_), "old");
  EXPECT_FALSE(says_so([](const Storage& storage) { storage.commit(); }));
  EXPECT_EQ(printed_by([&] { (void)Storage(file_, Mode::replace); }), "");
}

using ForkedDurability = Durability;

TEST_F(ForkedDurability, ARefusedCommitDoesNotExcuseWhatIsWrittenAndDroppedLater) {
  const std::string printed = printed_by([&] {
    const Storage storage = written(Mode::replace);
    {
      const NoMoreDescriptors none;
      EXPECT_THROW(storage.commit(), Error);
    }
    write(storage, ConstSpan("more", 4, Space::host), 3);
  });
  EXPECT_NE(printed.find("has been dropped"), std::string::npos);
}

TEST_F(ForkedDurability, WithNoDescriptorLeftNothingIsClaimedAndALaterTryWorks) {
  const Storage replacing = written(Mode::replace);
  const Storage created(scratch_.path("created"), Mode::create);
  {
    const NoMoreDescriptors none;
    EXPECT_TRUE(fails_with(ErrorKind::io, "Too many open files", [&] { replacing.commit(); }));
    EXPECT_TRUE(fails_with(ErrorKind::io, "Too many open files", [&] { created.sync(); }));
  }
  EXPECT_EQ(contents_of(file_), "old");
  int folder_syncs = 0;
  const SyncFaults counting([&](bool is_folder) {
    folder_syncs += is_folder ? 1 : 0;
    return 0;
  });
  replacing.commit();
  created.sync();
  EXPECT_EQ(folder_syncs, 2);
  EXPECT_EQ(contents_of(file_), "new");
}

TEST_F(ForkedDurability, AChildsFailureSticksInItsParent) {
  const Storage synced = written(Mode::replace);
  EXPECT_EQ(0, in_child([&] { expect_failure_of(false, [&] { synced.sync(); }); }));
  expect_stuck([&] { synced.commit(); });

  const Storage cut_short = written(Mode::replace);
  EXPECT_EQ(0, in_child([&] {
              const SystemFaults faults([](std::size_t, off_t) { return -EIO; });
              EXPECT_THROW(write(cut_short, ConstSpan("x", 1, Space::host), 3), Error);
            }));
  EXPECT_TRUE(fails_with(ErrorKind::io, "a write to it failed", [&] { cut_short.commit(); }));
  EXPECT_EQ(contents_of(file_), "old");
}

}  // namespace
}  // namespace sluice::test
