// Checks arrays and checkpoints against a model while calls fail, disks fill up, saves are
// cancelled and ranks fail. ci/soak runs this test for longer.

#include "arrays/solver.hpp"
#include "scale/thread_ranks.hpp"
#include "soak/fault_injector.hpp"
#include "support/rng.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

class ArraySoak : public testing::Test {
 protected:
  void SetUp() override {
    SLUICE_SKIP_WITHOUT_HDF5();
    for (const Space space : {Space::host, Space::cuda, Space::hip}) {
      if (!why_unavailable(space)) spaces_.push_back(space);
    }
  }

  /// Runs `body` with fault injection. Occasionally the disk is full after a few writes.
  void with_faults(const std::function<void()>& body) {
    std::atomic<std::int64_t> room =
        rng_.one_in(8) ? static_cast<std::int64_t>(rng_.below(20)) : INT_MAX;
    const auto decide = [&](std::size_t size, off_t) -> ssize_t {
      if (--room >= 0) return injector_.decide(size);
      ++injector_.failures;
      return -ENOSPC;
    };
    const SystemFaults faults(decide);
    const RingFaults ring_faults(decide);
    failures_before_ = injector_.failures;
    injector_.is_active = true;
    (void)printed_by(body);
    injector_.is_active = false;
  }

  /// Returns whether `action` succeeded. A failure must have an injected cause, and must not be
  /// reported as damage.
  bool attempt(const std::function<void()>& action, bool must_fail = false) {
    try {
      action();
      EXPECT_FALSE(must_fail);
      return true;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::cancelled) {
        ++cancelled_;
      } else if (!must_fail) {
        EXPECT_NE(injector_.failures, failures_before_) << error.what();
        EXPECT_EQ(error.kind(), ErrorKind::io) << error.what();
        ++failed_;
      }
      return false;
    }
  }

  [[nodiscard]] MockView any_layout(const Counts& extents) {
    return {rng_.among(spaces_), ValueType::int32, extents,
            rng_.one_in(2) ? MockView::by_rows(2) : MockView::by_columns(2), rng_.below(2)};
  }

  Rng rng_;
  Scratch scratch_;
  FaultInjector injector_{soak_seed()};
  std::vector<Space> spaces_;
  std::uint64_t failures_before_ = 0;
  std::atomic<std::uint64_t> failed_ = 0;
  std::atomic<std::uint64_t> cancelled_ = 0;
};

TEST_F(ArraySoak, AFileHoldsItsLastSaveThatSucceeded) {
  struct Saved {
    Counts shape;
    Bytes values;
  };
  std::map<std::string, Saved> model;
  for (std::uint64_t round = 0; round < soak_operations() / 20 && !HasFailure(); ++round) {
    const std::string name =
        scratch_.path(rng_.among(std::array{"u.h5", "u.npy", "u.safetensors"}));
    const Counts shape{1 + rng_.below(300), 1 + rng_.below(300)};
    const MockView view = any_layout(shape);
    const Bytes values = random_bytes(view.bytes(), static_cast<unsigned>(rng_.any()));
    view.fill(values);
    const Options options{.piece = rng_.below(2) * piece};
    const auto maybe_cancelled = [&](Request request) {
      if (rng_.one_in(5)) {
        usleep(static_cast<useconds_t>(rng_.below(300)));
        request.cancel();
      }
      request.wait();
    };
    with_faults([&] {
      const auto save = [&] {
        const SyncFaults syncs([&](bool is_folder) {
          return !is_folder && rng_.one_in(10) ? (++injector_.failures, EIO) : 0;
        });
        SpanWriter writer(name, options);
        const AddedArray added = writer.add("u", view.span());
        if (name.ends_with(".h5") && round % 2 == 0) added.compressed();
        rng_.one_in(3) ? (void)writer.commit() : maybe_cancelled(writer.commit_async({}));
      };
      if (attempt(save)) model[name] = {shape, values};
    });
    ASSERT_EQ(entries_in(scratch_.directory()), model.size());
    if (!model.contains(name)) continue;
    const MockView target = any_layout(model[name].shape);
    bool has_read = false;
    with_faults([&] {
      has_read = attempt(
          [&] { maybe_cancelled(read_async({}, target.span(), ArrayFile(name)["u"], options)); });
    });
    if (!has_read) read(Stream{}, target.span(), ArrayFile(name)["u"], {});
    ASSERT_TRUE(target.holds(model[name].values)) << "round " << round;
  }
  EXPECT_TRUE(failed_ > 0 && cancelled_ > 0) << "too short a run to meet every kind of fault";
  fmt::print("{} saves and reads of arrays were made to fail, and {} were cancelled\n",
             failed_.load(), cancelled_.load());
}

TEST_F(ArraySoak, AFolderRestoresItsLastSaveThatSucceededOnAllRanks) {
  constexpr std::size_t rows = 60;
  constexpr std::size_t row_bytes = 200 * sizeof(std::int32_t);
  std::atomic<unsigned> newest = 0;
  std::uint64_t slips = 0;
  // Each round is a job with its own number of ranks. It restores, and then saves two steps.
  for (unsigned round = 0; round < soak_operations() / 60 && !HasFailure(); ++round) {
    const std::size_t count = 1 + rng_.below(5);
    const std::size_t own_rows = rows / count;
    std::vector<MockView> views;
    for (std::size_t rank = 0; rank < count; ++rank) views.push_back(any_layout({own_rows, 200}));
    const CheckpointOptions options{
        1 + static_cast<unsigned>(rng_.below(2)),
        rng_.among(std::array{Snapshot::pinned, Snapshot::device, Snapshot::none}),
        {},
        false,
        round % 3 == 0};
    // This rank gives a box outside the array in the first save.
    const std::size_t failing_rank = rng_.one_in(5) ? rng_.below(count) : count;
    slips += failing_rank < count ? 1 : 0;
    const unsigned before = newest;
    std::vector<std::string> outcomes(count);
    const auto job = [&](const detail::Ranks& ranks) {
      const MockView& view = views[ranks.rank];
      const auto values = [&](unsigned step) {
        return random_bytes(rows * row_bytes, step).substr(ranks.rank * view.bytes(), view.bytes());
      };
      SpanCheckpoint checkpoint(scratch_.path("run"), ranks, options);
      const auto add_at = [&](std::size_t row) {
        checkpoint.add("u", view.span(), Placement{{rows, 200}, {row, 0}});
      };
      add_at(ranks.rank * own_rows);
      try {
        const auto step = static_cast<unsigned>(checkpoint.restore({}).value_or(0));
        // After a drive error, restore skips the checkpoint, just as it skips a damaged one.
        EXPECT_TRUE(step == before || !checkpoint.passed_over().empty());
        EXPECT_TRUE(step == 0 || view.holds(values(step)));
      } catch (const Error& error) {
        EXPECT_NE(injector_.failures, failures_before_) << error.what();
      }
      for (const unsigned step : {2 * round + 1, 2 * round + 2}) {
        const bool slips_now = failing_rank < count && step % 2 == 1;
        add_at(slips_now && ranks.rank == failing_rank ? rows : ranks.rank * own_rows);
        view.fill(values(step));
        const bool is_saved = attempt(
            [&] {
              checkpoint.save({}, step);
              (void)checkpoint.wait();
            },
            slips_now);
        outcomes[ranks.rank] += is_saved ? 's' : 'f';
        if (is_saved) newest = step;
      }
    };
    with_faults([&] { bench::on_thread_ranks(count, job); });
    ASSERT_EQ(std::ranges::count(outcomes, outcomes.front()), count) << "round " << round;
    for (const auto& entry : std::filesystem::directory_iterator(scratch_.path("run"))) {
      ASSERT_TRUE(entry.path().filename().string().starts_with("step-")) << entry;
      const ArrayFile file(entry.path());
      ASSERT_LE(file.get<unsigned>("step"), newest);
      ASSERT_TRUE(same_bytes(values_of(file["u"]),
                             random_bytes(rows * row_bytes, file.get<unsigned>("step"))));
      // Sluice keeps checkpoints that it could not read, so the test removes the old ones.
      if (file.get<unsigned>("step") + 20 < newest) std::filesystem::remove(entry);
    }
    ASSERT_TRUE(newest == 0 || std::filesystem::exists(file_of_step(scratch_, newest)));
  }
  EXPECT_TRUE(failed_ > 0 && slips > 0) << "too short a run to meet every kind of fault";
  fmt::print("{} saves of ranks were made to fail, and {} had a rank that failed by itself\n",
             failed_.load(), slips);
}

}  // namespace
}  // namespace sluice::test
