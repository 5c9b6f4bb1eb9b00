// Who may write to a checkpoint folder, and which of its files are ever removed.

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "arrays/solver.hpp"
#include "base/descriptor.hpp"
#include "checkpoints/retention.hpp"
#include "scale/thread_ranks.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using FileNames = std::set<std::string>;

class Folder : public testing::Test {
 protected:
  void SetUp() override {
    SLUICE_SKIP_WITHOUT_HDF5();
    fs::create_directory(scratch_.path("run"));
  }

  [[nodiscard]] std::string file(std::uint64_t step) const { return file_of_step(scratch_, step); }
  [[nodiscard]] Bytes set_aside(std::uint64_t step, int number = 1) const {
    return contents_of(
        fs::path(file(step)).replace_extension(fmt::format("set-aside-{}.h5", number)));
  }
  /// The file names, without the leading zeros of the step numbers.
  [[nodiscard]] FileNames names() const {
    FileNames all;
    for (const fs::path& entry : fs::directory_iterator(scratch_.path("run"))) {
      const std::string name = entry.filename();
      all.insert(name.starts_with("step-") ? name.substr(name.find_first_not_of('0', 5)) : name);
    }
    return all;
  }
  /// Removes the seal, as libhdf5 does when a program opens the file for writing.
  Bytes cut_seal_off(std::uint64_t step) const {
    fs::resize_file(file(step), contents_of(file(step)).rfind("SLUICE\x01\n"));
    return contents_of(file(step));
  }

  Scratch scratch_;
};

TEST_F(Folder, KeepsFilesThatOnlyHaveACheckpointsName) {
  Solver(scratch_).save(3);
  fs::copy(file(3), file(2));
  put_file(file(1), "notes");
  save_one(file(4), MockView(Space::host, ValueType::int8, {3}, {0}));
  put_file(file(20), "more notes");
  EXPECT_NE(printed_by([&] {
              Solver(scratch_).save_and_wait({20, 30, 40, 50});
            }).find("is kept as"),
            std::string::npos);
  EXPECT_EQ(names(), (FileNames{"1.h5", "2.h5", "4.h5", "20.set-aside-1.h5", "40.h5", "50.h5"}));
  EXPECT_EQ(set_aside(20), "more notes");
}

TEST_F(Folder, KeepsCheckpointsThatWereEditedOrDamaged) {
  Solver(scratch_, Space::host, {.keep = 4}).save_and_wait({10, 20, 30, 40});
  const Bytes unseen_damage = flip_a_value_in(file(10));
  const Bytes edited = cut_seal_off(20);
  const Bytes passed_over = flip_a_value_in(file(40));
  (void)printed_by([&] {
    Solver solver(scratch_);
    solver.expect_restored(30);
    solver.save_and_wait({40});
    // The edit follows the save immediately, and so falls within one timestamp tick.
    const Bytes edited_in_the_job = flip_a_value_in(file(40));
    solver.save_and_wait({50, 60, 70});
    EXPECT_TRUE(set_aside(40, 2) == edited_in_the_job);
  });
  EXPECT_TRUE(set_aside(10) == unseen_damage && contents_of(file(20)) == edited &&
              set_aside(40) == passed_over);
  EXPECT_EQ(names(), (FileNames{"10.set-aside-1.h5", "20.h5", "40.set-aside-1.h5",
                                "40.set-aside-2.h5", "60.h5", "70.h5"}));
}

TEST_F(Folder, ReplacesItsOwnIntactCheckpointOfTheSameStep) {
  EXPECT_EQ(printed_by([&] {
              Solver(scratch_).save_and_wait({5, 5});
              Solver(scratch_).save_and_wait({5});
            }),
            "");
  EXPECT_EQ(names(), FileNames{"5.h5"});
}

TEST_F(Folder, KeepsACheckpointOfTheSameStepThatHasOtherArrays) {
  Solver(scratch_).save(5);
  const Bytes both = contents_of(file(5));
  (void)printed_by([&] {
    Solver solver(scratch_);
    solver.checkpoint.remove("u");
    EXPECT_EQ(solver.checkpoint.restore({}), 5);
    solver.save(5);
  });
  EXPECT_TRUE(set_aside(5) == both);
  EXPECT_EQ(ArrayFile(file(5)).only_array().name(), "mesh/flags");
}

TEST_F(Folder, AJobStopsIfAnotherHasSavedWhileItRan) {
  Solver(scratch_).save(20);
  Solver slow(scratch_);
  slow.expect_restored(20);
  Solver(scratch_).save(30);
  for (const unsigned step : {30, 40})
    EXPECT_TRUE(
        fails_with(ErrorKind::unavailable, "another job has saved", [&] { slow.save(step); }));
  slow.expect_restored(30);
  slow.save_and_wait({40, 50});
  // An old checkpoint that the user copies back is no sign of another job.
  const Bytes archived = contents_of(file(40));
  slow.save_and_wait({60});
  put_file(file(40), archived);
  slow.save_and_wait({70});
}

TEST_F(Folder, RanksShareTheCheckOfAnOutdatedCheckpoint) {
  Solver(scratch_).save_and_wait({1, 2});
  const Bytes damaged = flip_a_value_in(file(1));
  (void)printed_by([&] {
    bench::on_thread_ranks(5, [&](const detail::Ranks& ranks) {
      SpanCheckpoint(scratch_.path("run"), ranks, {.keep = 1}).save({}, 3);
    });
  });
  EXPECT_TRUE(set_aside(1) == damaged);
  EXPECT_EQ(names(), (FileNames{"1.set-aside-1.h5", "3.h5"}));
}

TEST_F(Folder, ACheckpointThatCannotBeVerifiedKeepsItsNameUntilTheNextIsInPlace) {
  Solver(scratch_).save(1);
  const Bytes whole = contents_of(file(1));
  const std::string name = fs::path(file(1)).filename();
  const detail::Retention::Outgoing outgoing{name, *detail::FileVersion::of(file(1)), false};
  detail::Words plan;
  detail::Retention::share_out(file(2), {}, {&outgoing, 1}, {&plan, 1});
  std::optional<detail::Retention> retention;
  for (int failed_saves = 0; failed_saves < 2; ++failed_saves) {
    detail::WordReader words(plan);
    retention.emplace(file(2), words);
    const SystemFaults unreadable([](std::size_t, off_t) -> ssize_t { return -EIO; });
    retention->prepare();
  }
  EXPECT_EQ(names(), (FileNames{"1.h5", "1.set-aside-1.h5"}));
  retention->after_naming();
  EXPECT_EQ(names(), FileNames{"1.set-aside-1.h5"});
  EXPECT_TRUE(same_bytes(set_aside(1), whole));
}

TEST_F(Folder, NeverWritesThroughALinkAndPassesOverADanglingOne) {
  Solver(scratch_).save(10);
  const Bytes archived = contents_of(file(10));
  fs::rename(file(10), scratch_.path("archived.h5"));
  fs::create_symlink(scratch_.path("archived.h5"), file(10));
  fs::create_symlink("nowhere", file(20));
  fs::create_directory(file(99));
  (void)printed_by([&] {
    Solver solver(scratch_);
    solver.expect_restored(10);
    EXPECT_EQ(solver.checkpoint.passed_over().size(), 2);
    solver.checkpoint.set("other", "bytes");
    solver.save_and_wait({10, 20, 99});
    solver.expect_restored(99);
  });
  EXPECT_TRUE(contents_of(scratch_.path("archived.h5")) == archived);
  EXPECT_EQ(names(), (FileNames{"10.set-aside-1.h5", "20.set-aside-1.h5", "20.h5", "99.h5",
                                "99.set-aside-1.h5"}));
}

TEST_F(Folder, ClearsWhatKilledJobsHaveLeftBeforeItWrites) {
  const std::string elsewhere = "run/.sluice-partial-0123456789abcdef-0123456789abcdef";
  for (const std::string& name :
       {elsewhere, elsewhere + "-step-6", elsewhere + "-step-0000000006.h5",
        elsewhere + "-output.h5", std::string("run/.sluice-checkpoint-01-6")})
    (void)scratch_.file("left", name);
  {
    const SystemFaults full_disk([caller = gettid()](std::size_t size, off_t) {
      return gettid() == caller ? static_cast<ssize_t>(size) : -ENOSPC;
    });
    EXPECT_TRUE(
        fails_with(ErrorKind::io, "No space", [&] { Solver(scratch_).save_and_wait({5}); }));
  }
  EXPECT_EQ(names(), FileNames{elsewhere.substr(4) + "-output.h5"});
}

TEST_F(Folder, RestoresArraysWithoutChecksumsOnlyWhenAskedTo) {
  Solver(scratch_).save(10);
  Solver solver(scratch_, Space::host, {.restore_unverified = true});
  const Bytes values = random_bytes(solver.u.bytes(), 20) + random_bytes(77, 20);
  const Bytes header =
      R"({"u":{"dtype":"F64","shape":[20,30,40],"data_offsets":[0,192000]},)"
      R"("mesh/flags":{"dtype":"BOOL","shape":[77],"data_offsets":[192000,192077]}})";
  put_file(file(20), static_cast<char>(header.size()) + Bytes(7, '\0') + header + values);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "restore_unverified",
                         [&] { (void)Solver(scratch_).checkpoint.restore({}); }));
  solver.expect_restored(20);
}

TEST_F(Folder, AJobThatHasLostTheFolderStops) {
  Solver solver(scratch_);
  solver.save_and_wait({1});
  // Writes the lock file as a job would on a machine that does not see this machine's locks.
  put_file(scratch_.path("run/.sluice-lock"), "7 on node2\nother 1\n");
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "'7 on node2'", [&] { solver.save(2); }));
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "another job",
                         [&] { (void)solver.checkpoint.restore({}); }));
}

TEST_F(Folder, AJobGoesOnInAFolderThatTheUserHasEmptied) {
  Solver solver(scratch_);
  solver.save_and_wait({2});
  fs::remove_all(scratch_.path("run"));
  fs::create_directory(scratch_.path("run"));
  solver.save(1);
  solver.expect_restored(1);
}

TEST_F(Folder, NoLockOfSluicesKeepsAReaderOut) {
  // NFS and Lustre turn libhdf5's flock into a byte-range lock on the whole file.
  const auto can_lock_all_of = [](const fs::path& name) {
    struct flock all {};
    all.l_type = F_RDLCK;
    return fcntl(detail::Descriptor::open(name, O_RDONLY).get(), F_OFD_SETLK, &all) == 0;
  };
  const MockFileSystem network({.has_nameless_files = false});
  const Storage partial(scratch_.path("run/other"), Mode::replace);
  EXPECT_TRUE(can_lock_all_of(*fs::directory_iterator(scratch_.path("run"))));
  bench::on_thread_ranks(2, [&](const detail::Ranks& ranks) {
    SpanCheckpoint checkpoint(scratch_.path("run"), ranks, {});
    checkpoint.save({}, 1);
    for (int naps = 0; naps < 30'000 && !fs::exists(file(1)); ++naps) usleep(1000);
    EXPECT_TRUE(can_lock_all_of(file(1)));
  });
}

/// Runs on file systems with and without locks.
class ForkedJobs : public Folder, public testing::WithParamInterface<bool> {
 protected:
  const MockFileSystem file_system_{{.has_locks = GetParam()}};
};

TEST_P(ForkedJobs, ASecondOneMayRestoreButNotSave) {
  {
    Solver first(scratch_);
    first.save_and_wait({10, 20});
    EXPECT_EQ(
        0, in_child([&] {
          Solver second(scratch_);
          second.expect_restored(20);
          EXPECT_TRUE(fails_with(ErrorKind::unavailable,
                                 fmt::format("another job, process '{}", getppid()),
                                 [&] { second.save(30); }));
          EXPECT_TRUE(fails_with(ErrorKind::unavailable, "another job", [&] { first.save(30); }));
        }));
    first.save(25);
    first.expect_restored(25);
  }
  EXPECT_EQ(0, in_child([&] { Solver(scratch_).save_and_wait({30}); }));
  EXPECT_EQ(names(), (FileNames{"25.h5", "30.h5"}));
}

TEST_P(ForkedJobs, AKilledOneLeavesNoLockEvenIfItsChildLivesOn) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  const int status = in_child([&] {
    Solver solver(scratch_);
    solver.save_and_wait({1});
    std::array<int, 2> started{};
    char byte = 0;
    if (pipe(started.data()) == 0 && fork() == 0) {
      close(lifeline[1]);
      _exit(static_cast<int>(::write(started[1], "!", 1) + ::read(lifeline[0], &byte, 1)));
    }
    if (::read(started[0], &byte, 1) == 1) raise(SIGKILL);
  });
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  EXPECT_NO_THROW(Solver(scratch_).save_and_wait({2}));
  for (const int end : lifeline) close(end);
  EXPECT_EQ(names(), (FileNames{"1.h5", "2.h5"}));
}

TEST_P(ForkedJobs, AReaderRestoresBesideOneThatSavesAllTheTime) {
  Solver(scratch_).save(1);
  const pid_t job = fork();
  if (job == 0) {
    alarm(60);
    Solver solver(scratch_, Space::host, {.keep = 1});
    for (unsigned step = 2;; ++step) solver.save(step);
  }
  Solver reader(scratch_);
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    std::uint64_t step = 0;
    EXPECT_NO_THROW(step = reader.checkpoint.restore({}).value());
    EXPECT_TRUE(reader.u.holds(random_bytes(reader.u.bytes(), static_cast<unsigned>(step))));
    EXPECT_TRUE(reader.checkpoint.passed_over().empty());
  }
  kill(job, SIGKILL);
  waitpid(job, nullptr, 0);
}

INSTANTIATE_TEST_SUITE_P(Forked, ForkedJobs, testing::Bool());

}  // namespace
}  // namespace sluice::test
