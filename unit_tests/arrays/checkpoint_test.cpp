#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "arrays/solver.hpp"
#include "scale/thread_ranks.hpp"
#include "support/rng.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

class Checkpoints : public IoConfigTest {
 protected:
  void SetUp() override {
    IoConfigTest::SetUp();
    SLUICE_SKIP_WITHOUT_HDF5();
  }

  void flip_a_value_of(std::uint64_t step) const { flip_a_value_in(file_of_step(scratch_, step)); }
  [[nodiscard]] bool has(std::uint64_t step) const {
    return std::filesystem::exists(file_of_step(scratch_, step));
  }
};

TEST_P(Checkpoints, HoldTheValuesAtTheCallAndKeepTheNewestFew) {
  unsigned step = 0;
  for (const Snapshot snapshot : {Snapshot::pinned, Snapshot::device, Snapshot::none}) {
    Solver solver(scratch_, space(), {.snapshot = snapshot});
    EXPECT_EQ(solver.checkpoint.restore({}).value_or(0), step);
    for (int saves = 0; saves < 3; ++saves) {
      solver.checkpoint.set("time", 0.5 * (step += 10));
      solver.save(step);
      solver.compute(1);
    }
    EXPECT_EQ(solver.checkpoint.wait().bytes(), solver.u.bytes() + solver.flags.bytes());
    Solver next(scratch_, space());
    next.expect_restored(step);
    EXPECT_EQ(next.checkpoint.attributes().get<double>("time"), 0.5 * step);
    EXPECT_TRUE(has(step - 10));
  }
  EXPECT_EQ(entries_in(scratch_.path("run")), 2);
}

TEST_P(Checkpoints, ReportARestoreThatHasNoArrayToFill) {
  Solver(scratch_, space()).save_and_wait({10});
  SpanCheckpoint empty(scratch_.path("run"));
  testing::internal::CaptureStderr();
  EXPECT_EQ(empty.restore({}), 10);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("has read no array"), std::string::npos);
  testing::internal::CaptureStderr();
  Solver(scratch_, space()).expect_restored(10);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_P(Checkpoints, OnTheDeviceHoldViewsWithNarrowGapsAndWithWideOnes) {
  const MockView narrow(space(), ValueType::float64, {130, 140}, MockView::by_columns(2), 2);
  const MockView wide(space(), ValueType::float64, {13, 14}, MockView::by_columns(2), 2);
  SpanCheckpoint checkpoint(scratch_.path("run"), {.snapshot = Snapshot::device});
  checkpoint.add("narrow", narrow.span());
  checkpoint.add("wide", wide.span());
  for (const MockView* view : {&narrow, &wide}) view->fill(random_bytes(view->bytes(), 1));
  checkpoint.save({}, 1);
  for (const MockView* view : {&narrow, &wide}) view->fill(random_bytes(view->bytes(), 2));
  EXPECT_EQ(checkpoint.restore({}), 1);
  for (const MockView* view : {&narrow, &wide})
    EXPECT_TRUE(view->holds(random_bytes(view->bytes(), 1)));
}

TEST_P(Checkpoints, TakeTheirNameWithNoFurtherCall) {
  Solver solver(scratch_, space());
  solver.save(5);
  for (int naps = 0; naps < 30'000 && !has(5); ++naps) usleep(1000);
  Solver(scratch_, space()).expect_restored(5);
}

TEST_P(Checkpoints, ThatAreDamagedAreNamedAndNeverOutliveAWholeOne) {
  Solver solver(scratch_, space(), {.keep = 3});
  for (const unsigned step : {10, 20, 30}) solver.save(step);
  (void)solver.checkpoint.wait();
  std::filesystem::resize_file(file_of_step(scratch_, 30), 5000);
  flip_a_value_of(20);
  Solver next(scratch_, space());
  const std::string said = printed_by([&] { next.expect_restored(10); });
  ASSERT_EQ(next.checkpoint.passed_over().size(), 2);
  EXPECT_NE(said.find("30.h5 is cut off"), std::string::npos) << said;
  EXPECT_NE(said.find("'u' in " + file_of_step(scratch_, 20)), std::string::npos) << said;

  next.save(25);
  (void)next.checkpoint.wait();
  EXPECT_TRUE(has(10) && has(25));
  for (const unsigned step : {10, 25}) flip_a_value_of(step);
  (void)printed_by([&] {
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "no checkpoint in",
                           [&] { (void)next.checkpoint.restore({}); }));
  });
}

TEST_P(Checkpoints, OfAnotherProgramAreNeitherPassedOverNorReplaced) {
  Solver(scratch_, space()).save(50);
  Solver other(scratch_, space());
  const MockView narrower(space(), ValueType::float32, {20, 30, 40}, MockView::by_rows(3));
  other.checkpoint.add("u", narrower.span());
  other.compute(7);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "is float64, but the View is float32",
                         [&] { (void)other.checkpoint.restore({}); }));
  EXPECT_TRUE(other.flags.holds(random_bytes(other.flags.bytes(), 7)));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "50.h5 is later", [&] { other.save(10); }));
  Solver(scratch_, space()).expect_restored(50);
}

TEST_P(Checkpoints, ThatDoNotFitBehindADamagedOneCountAsDamage) {
  Solver solver(scratch_, space());
  solver.save(1);
  const MockView added(space(), ValueType::int8, {3}, {0});
  solver.checkpoint.add("added", added.span());
  solver.save(2);
  (void)solver.checkpoint.wait();
  flip_a_value_of(2);
  (void)printed_by([&] {
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "has no array 'added'",
                           [&] { (void)solver.checkpoint.restore({}); }));
  });
}

TEST_P(Checkpoints, RefuseASecondBoxOfAnArrayButTakeOneThatHasMoved) {
  const MockView first(space(), ValueType::int8, {4}, {0});
  const MockView second(space(), ValueType::int8, {4}, {0});
  SpanCheckpoint checkpoint(scratch_.path("run"), {});
  const auto add = [&](const MockView& view, int start) {
    checkpoint.add("u", view.span(), Placement{{8}, {start}});
  };
  add(first, 4);
  add(first, 0);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "another box", [&] { add(second, 4); }));
  add(second, 0);
  EXPECT_EQ(checkpoint.restore({}), std::nullopt);
  add(first, 4);
}

TEST_P(Checkpoints, OnAFullDiskLeaveTheLastOne) {
  Solver solver(scratch_, space(), {.keep = 1});
  solver.save(1);
  (void)solver.checkpoint.wait();
  for (int lasts = 0; lasts < 5; ++lasts) {
    std::atomic<int> writes = 0;
    const SystemFaults faults([&, caller = gettid()](std::size_t size, off_t) {
      return gettid() == caller || writes++ < lasts ? static_cast<ssize_t>(size) : -ENOSPC;
    });
    solver.save(2);
    EXPECT_TRUE(fails_with(ErrorKind::io, "No space left", [&] { solver.save(3); }));
    // The folder holds the checkpoint and the lock file.
    EXPECT_EQ(entries_in(scratch_.path("run")), 2);
  }
  solver.expect_restored(1);
  solver.save(4);
  solver.expect_restored(4);
}

SLUICE_ON_EVERY_BACKEND(Checkpoints, spaces_of);

TEST(ForkedCheckpoint, WhenKilledAtAnyMomentOneRestores) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  Solver(scratch, Space::host).save(1);
  static Rng rng;
  std::uint64_t newest = 1;
  for (int kills = 0; kills < 30; ++kills) {
    const pid_t child = fork();
    if (child == 0) {
      Solver solver(scratch, Space::host, {.keep = 1});
      for (auto step = static_cast<unsigned>(newest);;) solver.save(++step);
    }
    usleep(static_cast<useconds_t>(rng.below(40'000)));
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    Solver solver(scratch, Space::host);
    const std::uint64_t step = solver.checkpoint.restore({}).value();
    EXPECT_TRUE(solver.checkpoint.passed_over().empty());
    EXPECT_GE(step, std::exchange(newest, step));
    solver.expect_restored(static_cast<unsigned>(step));
  }
  // The first save that completes removes the files that the killed saves have left.
  Solver(scratch, Space::host, {.keep = 1}).save(static_cast<unsigned>(newest) + 1);
  EXPECT_EQ(entries_in(scratch.path("run")), 1);
}

TEST(ForkedCheckpoint, PastTheLimitOnFileSizesFailsAndIsNotKilled) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  EXPECT_EQ(in_child([&] {
              const rlimit limit{100'000, 100'000};
              setrlimit(RLIMIT_FSIZE, &limit);
              EXPECT_TRUE(fails_with(ErrorKind::io, "ulimit -f",
                                     [&] { Solver(scratch, Space::host).save(1); }));
            }),
            0);
}

/// Threads simulate the ranks. The array is partitioned along each axis in turn.
class JointCheckpoint : public testing::Test {
 protected:
  struct Rank {
    unsigned number;
    Counts start;
    Counts extents;
    SpanCheckpoint checkpoint;
    std::optional<MockView> view{};
  };

  void SetUp() override { SLUICE_SKIP_WITHOUT_HDF5(); }

  void on_ranks(const Counts& along, const std::function<void(Rank&)>& body) {
    bench::on_thread_ranks(along[0] * along[1] * along[2], [&](const detail::Ranks& ranks) {
      const unsigned number = ranks.rank;
      Rank rank{number, {}, {}, SpanCheckpoint(scratch_.path("run"), ranks, {})};
      for (std::size_t axis = 0, rest = number; axis < 3; rest /= along[axis++]) {
        const std::size_t place = rest % along[axis];
        rank.start.push_back(shape_[axis] * place / along[axis]);
        rank.extents.push_back(shape_[axis] * (place + 1) / along[axis] - rank.start.back());
      }
      rank.view.emplace(Space::host, ValueType::int32, rank.extents,
                        number % 2 == 0 ? MockView::by_rows(3) : MockView::by_columns(3), 1);
      rank.checkpoint.add("u", rank.view->span(), Placement{shape_, rank.start});
      body(rank);
      (void)rank.checkpoint.wait();
    });
  }

  [[nodiscard]] Bytes values(const Rank& rank, unsigned step) const {
    return box_of(random_bytes(shape_[0] * shape_[1] * shape_[2] * 4, step), 4, shape_, rank.start,
                  rank.extents);
  }
  void save(Rank& rank, unsigned step) const {
    rank.view->fill(values(rank, step));
    rank.checkpoint.save({}, step);
  }
  void expect_restored(Rank& rank, unsigned step) const {
    EXPECT_EQ(rank.checkpoint.restore({}), step);
    EXPECT_TRUE(rank.view->holds(values(rank, step)));
  }

  Scratch scratch_;
  const Counts shape_{2, 41, 153};
};

TEST_F(JointCheckpoint, AnyNumberOfRanksRestoresIt) {
  unsigned step = 0;
  // With three ranks along the first axis, one rank has no values.
  for (const Counts& along :
       std::vector<Counts>{{1, 1, 1}, {2, 2, 2}, {1, 1, 3}, {3, 1, 1}, {1, 2, 2}, {1, 1, 1}}) {
    on_ranks(along, [&](Rank& rank) {
      const MockView same(Space::host, ValueType::uint8, {3}, {0});
      rank.checkpoint.add("same", same.span());
      if (step > 0) expect_restored(rank, step);
      EXPECT_TRUE(step == 0 || same.holds("abc"));
      same.fill("abc");
      save(rank, step + 1);
      for (int naps = 0; naps < 30'000; ++naps) {
        if (std::filesystem::exists(file_of_step(scratch_, step + 1))) return;
        usleep(1000);
      }
      ADD_FAILURE() << "the file has not taken its name by itself";
    });
    EXPECT_TRUE(ArrayFile(file_of_step(scratch_, ++step))["u"].is_checksummed());
    EXPECT_EQ(entries_in(scratch_.path("run")), std::min(step, 2U));
  }
}

TEST_F(JointCheckpoint, DamageInOneRanksBoxSendsAllToTheSameOlderOne) {
  Bytes last_box;
  on_ranks({1, 1, 3}, [&](Rank& rank) {
    for (const unsigned step : {1, 2}) save(rank, step);
    if (rank.number == 2) last_box = values(rank, 2);
  });
  Bytes bytes = contents_of(file_of_step(scratch_, 2));
  bytes.at(bytes.find(last_box) + 9) ^= 1;
  put_file(file_of_step(scratch_, 2), bytes);
  const std::string said = printed_by([&] {
    on_ranks({1, 1, 2}, [&](Rank& rank) { expect_restored(rank, 1); });
  });
  EXPECT_NE(said.find("rank 1: 'u' in"), std::string::npos) << said;
}

TEST_F(JointCheckpoint, AWriteThatFailsOnOneRankFailsOnAllAndLeavesNothing) {
  on_ranks({1, 1, 3}, [&](Rank& rank) { save(rank, 1); });
  {
    std::atomic<int> boxes = 0;
    const SystemFaults faults([&](std::size_t size, off_t) {
      return size == 2 * 41 * 51 * 4 && boxes++ == 1 ? -ENOSPC : static_cast<ssize_t>(size);
    });
    on_ranks({1, 1, 3}, [&](Rank& rank) {
      save(rank, 2);
      EXPECT_TRUE(fails_with(ErrorKind::io, "No space left", [&] { rank.checkpoint.wait(); }));
    });
  }
  EXPECT_EQ(entries_in(scratch_.path("run")), 1);
  on_ranks({2, 1, 1}, [&](Rank& rank) { expect_restored(rank, 1); });
}

TEST_F(JointCheckpoint, RanksThatDisagreeAreAllRefused) {
  const auto all_refuse = [&](const char* words, const std::function<void(Rank&)>& slip) {
    on_ranks({1, 1, 2}, [&](Rank& rank) {
      EXPECT_EQ(rank.checkpoint.restore({}), std::nullopt);
      if (rank.number == 1) slip(rank);
      EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, words, [&] { save(rank, 1); }));
    });
  };
  const MockView sliver(Space::host, ValueType::int32, {2, 41, 1}, MockView::by_rows(3));
  const auto places = [&](const Counts& shape, const Counts& start) {
    return [=, &sliver](Rank& rank) {
      rank.checkpoint.add("u", sliver.span(), Placement{shape, start});
    };
  };
  all_refuse("overlaps that of rank 1", places(shape_, {0, 0, 5}));
  all_refuse("hold only", places(shape_, {0, 0, 100}));
  all_refuse("holds no box", places(shape_, {0, 0, 153}));
  all_refuse("has the shape (2, 41, 200) on rank 1", places({2, 41, 200}, {0, 0, 100}));
  all_refuse("rank 1 saves 2", [&](Rank& rank) { rank.checkpoint.add("v", sliver.span()); });
  all_refuse("its attribute 'seed' is '1'",
             [](Rank& rank) { rank.checkpoint.set("seed", std::int64_t{1}); });
  EXPECT_EQ(entries_in(scratch_.path("run")), 0);
}

TEST_F(JointCheckpoint, WhatOnlyRankZeroSavesMustBeTheSameOnAll) {
  on_ranks({1, 1, 3}, [&](Rank& rank) {
    const MockView table(Space::host, ValueType::int8, {90, 200},
                         rank.number == 1 ? MockView::by_rows(2) : MockView::by_columns(2),
                         rank.number);
    Bytes same = random_bytes(table.bytes());
    table.fill(same);
    rank.checkpoint.add("table", table.span());
    rank.checkpoint.set("time", 0.5);
    save(rank, 1);
    // The other ranks keep the value from the last save. Only the value that rank 0 sets counts.
    if (rank.number == 0) rank.checkpoint.set("time", 1.5);
    save(rank, 2);
    if (rank.number == 2) same.back() ^= 1;
    table.fill(same);
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument,
                           "'table' has no box, and other values on rank 2",
                           [&] { save(rank, 3); }));
    expect_restored(rank, 2);
    EXPECT_EQ(rank.checkpoint.attributes().get<double>("time"), 1.5);
  });
}

TEST_F(JointCheckpoint, RanksThatMakeOtherCallsAllThrow) {
  on_ranks({1, 1, 2}, [&](Rank& rank) {
    save(rank, 1);
    EXPECT_TRUE(
        fails_with(ErrorKind::invalid_argument, "rank 0 calls save while rank 1 calls restore",
                   [&] { rank.number == 0 ? save(rank, 2) : (void)rank.checkpoint.restore({}); }));
    expect_restored(rank, 1);
  });
  bench::on_thread_ranks(2, [&](const detail::Ranks& ranks) {
    std::array both{SpanCheckpoint(scratch_.path("a"), ranks, {}),
                    SpanCheckpoint(scratch_.path("b"), ranks, {})};
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "of another Checkpoint",
                           [&] { both.at(ranks.rank).save({}, 1); }));
  });
}

}  // namespace
}  // namespace sluice::test
