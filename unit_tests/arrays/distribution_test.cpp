// Arrays that ranks hold as rows, as blocks, and as boxes that share faces.

#include <sys/resource.h>

#include <deque>
#include <thread>

#include "arrays/solver.hpp"
#include "formats/description.hpp"
#include "scale/thread_ranks.hpp"
#include "support/rng.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

using bench::on_thread_ranks;
using detail::Ranks;

/// Compressible values that differ by position and by seed.
Bytes int32_values(const Counts& shape, std::uint64_t seed) {
  std::vector<std::uint32_t> values(
      std::reduce(shape.begin(), shape.end(), 1UL, std::multiplies<>()));
  std::iota(values.begin(), values.end(), static_cast<std::uint32_t>(seed * 7919));
  return {reinterpret_cast<const char*>(values.data()), values.size() * 4};
}

/// Returns the boundaries that split `length` into `parts` parts, some of which may be empty.
Counts cuts_of(Rng& rng, std::uint64_t length, std::size_t parts) {
  Counts cuts{0, length};
  const bool is_even = rng.one_in(3);
  while (cuts.size() <= parts)
    cuts.push_back(is_even ? length * (cuts.size() - 1) / parts : rng.below(length + 1));
  std::ranges::sort(cuts);
  return cuts;
}

CheckpointOptions any_options(Rng& rng) {
  return {.snapshot = static_cast<Snapshot>(rng.below(3)),
          .compress = rng.one_in(2),
          .files = rng.one_in(2) ? Files::per_host : Files::one};
}

/// One rank's part of an array, with its expected values.
struct Part {
  Part(Space space, Counts shape, Counts start, const Counts& extents, unsigned rank)
      : shape(std::move(shape)),
        start(std::move(start)),
        extents(extents),
        view(space, ValueType::int32, extents,
             rank % 2 == 0 ? MockView::by_rows(extents.size())
                           : MockView::by_columns(extents.size()),
             rank % 3) {}

  [[nodiscard]] Bytes of(const Bytes& all) const { return box_of(all, 4, shape, start, extents); }

  Counts shape;
  Counts start;
  Counts extents;
  MockView view;
};

class Distributed : public IoConfigTest {
 protected:
  void SetUp() override {
    IoConfigTest::SetUp();
    if (!IsSkipped()) SLUICE_SKIP_WITHOUT_HDF5();
  }

  /// Reading through Sluice's lists and reading through libhdf5 must give the same values.
  void expect_stored(std::uint64_t step, const Counts& shape, const Bytes& values) const {
    const StoredArray stored = ArrayFile(file_of_step(scratch_, step))["u"];
    ASSERT_EQ(stored.shape(), shape);
    if (values.empty()) return;
    EXPECT_TRUE(stored.is_checksummed());
    EXPECT_TRUE(same_bytes(values_of(stored), values));
    EXPECT_TRUE(same_bytes(
        values_of(ArrayFile(file_of_step(scratch_, step), {.check = false})["u"]), values));
  }

  Rng rng_;
};

TEST_P(Distributed, RowsOfAnyCountsAreRestoredInAnyOthers) {
  Counts saved;
  for (std::uint64_t step = 0; step < 24; step += 2) {
    const std::size_t ranks = 1 + rng_.below(5);
    const CheckpointOptions options = any_options(rng_);
    const Counts restoring = cuts_of(rng_, step > 0 ? saved[0] : 0, ranks);
    const Counts shape{rng_.one_in(6) ? 0 : rng_.below(rng_.one_in(2) ? 40 : 90'000),
                       1 + rng_.below(3)};
    const std::array cuts{cuts_of(rng_, shape[0], ranks), cuts_of(rng_, shape[0], ranks)};
    const auto job = [&](const Ranks& own) {
      SpanCheckpoint checkpoint(scratch_.path("run"), own, options);
      std::optional<Part> part;
      const auto add = [&](const Counts& whole, const Counts& ends) {
        part.emplace(space(), whole, Counts{ends[own.rank], 0},
                     Counts{ends[own.rank + 1] - ends[own.rank], whole[1]}, own.rank);
        checkpoint.add("u", part->view.span(), concatenated);
      };
      EXPECT_EQ(
          checkpoint.restore({}, [&](const ArrayFile& file) { add(file["u"].shape(), restoring); })
              .value_or(0),
          step);
      EXPECT_TRUE(step == 0 || part->view.holds(part->of(int32_values(saved, step))));
      for (const unsigned next : {1, 2}) {
        add(shape, cuts.at(next - 1));
        part->view.fill(part->of(int32_values(shape, step + next)));
        checkpoint.save({}, step + next);
      }
      checkpoint.wait();
    };
    on_thread_ranks(ranks, job, 2);
    expect_stored(step + 2, saved = shape, int32_values(shape, step + 2));
  }
}

TEST_P(Distributed, BlocksOfAnyRanksAreOneArray) {
  Counts saved;
  for (std::uint64_t step = 0; step < 20; step += 2) {
    const std::size_t ranks = 1 + rng_.below(5);
    const CheckpointOptions options = any_options(rng_);
    const Counts shape = rng_.one_in(5) ? Counts{1 + rng_.below(3), 530, 510}
                                        : Counts{1 + rng_.below(60), 1 + rng_.below(9), 7};
    std::vector<Counts> owned(ranks);
    std::vector<Counts> wanted(ranks);
    for (std::uint64_t number = shape[0]; number-- > 0;) owned[rng_.below(ranks)].push_back(number);
    for (int wishes = 0; step > 0 && wishes < 6; ++wishes)
      wanted[rng_.below(ranks)].push_back(rng_.below(saved[0]));
    const auto job = [&](const Ranks& own) {
      SpanCheckpoint checkpoint(scratch_.path("run"), own, options);
      std::deque<Part> parts;
      const auto add = [&](const Counts& whole, const Counts& numbers) {
        parts.clear();
        std::vector<ArraySpan> spans;
        for (const std::uint64_t number : numbers) {
          Part& part = parts.emplace_back(space(), whole, Counts{number, 0, 0},
                                          Counts{whole[1], whole[2]}, own.rank + number);
          part.extents.insert(part.extents.begin(), 1);
          spans.push_back(part.view.span());
        }
        checkpoint.add_blocks("u", ValueType::int32, spans, numbers);
      };
      (void)checkpoint.restore(
          {}, [&](const ArrayFile& file) { add(file["u"].shape(), wanted[own.rank]); });
      for (const Part& part : parts)
        EXPECT_TRUE(part.view.holds(part.of(int32_values(saved, step))));
      add(shape, owned[own.rank]);
      for (const unsigned next : {1, 2}) {
        const Bytes values = int32_values(shape, step + next);
        for (const Part& part : parts) part.view.fill(part.of(values));
        checkpoint.save({}, step + next);
      }
      checkpoint.wait();
    };
    on_thread_ranks(ranks, job, 3);
    expect_stored(step + 2, saved = shape, int32_values(shape, step + 2));
  }
}

TEST_P(Distributed, ManyBlocksAreRestoredInSeveralReads) {
  const Counts shape{700, 3, 5};
  const Bytes values = int32_values(shape, 1);
  const MockView view(space(), ValueType::int32, shape, MockView::by_rows(3), 0);
  std::vector<ArraySpan> blocks;
  for (std::uint64_t number = 0; number < shape[0]; ++number) {
    blocks.emplace_back(ValueType::int32, static_cast<int*>(view.span().data()) + 15 * number,
                        space(), Indices{3, 5});
  }
  for (const Files files : {Files::one, Files::per_host}) {
    Counts numbers(shape[0]);
    std::iota(numbers.begin(), numbers.end(), 0);
    SpanCheckpoint checkpoint(scratch_.path("run"), {.files = files});
    checkpoint.add_blocks("u", ValueType::int32, blocks, numbers);
    view.fill(values);
    checkpoint.save({}, 1);
    checkpoint.wait();
    expect_stored(1, shape, values);
    const Bytes zeros(values.size(), '\0');
    view.fill(zeros);
    EXPECT_EQ(checkpoint.restore({}), 1);
    EXPECT_TRUE(view.holds(values));

    view.fill(zeros);
    ++numbers.back();
    checkpoint.add_blocks("u", ValueType::int32, blocks, numbers);
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "block 700 is wanted",
                           [&] { (void)checkpoint.restore({}); }));
    EXPECT_TRUE(view.holds(zeros));
  }
}

TEST_P(Distributed, SharedFacesAreStoredOnceIfNeighboursAgree) {
  for (std::uint64_t step = 1; step <= 8; ++step) {
    const Counts faces{step % 2, step / 2 % 2, step / 4 % 2};
    const Counts along{2, 1 + step % 3, 2};
    const Counts shape{12 + faces[0], 6 + faces[1], 40 + faces[2]};
    const CheckpointOptions options = any_options(rng_);
    const Bytes values = int32_values(shape, step);
    on_thread_ranks(4 * along[1], [&](const Ranks& own) {
      Counts start;
      Counts extents;
      for (std::size_t axis = 0, rest = own.rank; axis < 3; rest /= along[axis++]) {
        extents.push_back((shape[axis] - faces[axis]) / along[axis] + faces[axis]);
        start.push_back((extents.back() - faces[axis]) * (rest % along[axis]));
      }
      const Part part(space(), shape, start, extents, own.rank);
      SpanCheckpoint checkpoint(scratch_.path("run"), own, options);
      checkpoint.add("u", part.view.span(), Placement{shape, start});
      // Corrupts the last corner of the first box, which is the element that the most ranks share.
      Bytes wrong = part.of(values);
      wrong.back() ^= own.rank == 0 ? 1 : 0;
      part.view.fill(wrong);
      EXPECT_TRUE(step == 8 ||
                  fails_with(ErrorKind::invalid_argument, "neighbours have other values",
                             [&] { checkpoint.save({}, step); }));
      part.view.fill(part.of(values));
      checkpoint.save({}, step);
      part.view.fill(part.of(int32_values(shape, 0)));
      EXPECT_EQ(checkpoint.restore({}), step);
      EXPECT_TRUE(part.view.holds(part.of(values)));
    });
    expect_stored(step, shape, values);
  }
}

TEST_P(Distributed, RanksWriteOneFileWithConversionsAndNames) {
  const Counts shape{60, 500};
  const Bytes values = int32_values(shape, 0);
  for (const bool is_async : {false, true}) {
    on_thread_ranks(3, [&](const Ranks& own) {
      const Part part(space(), shape, {20UL * own.rank, 0}, {20, 500}, own.rank);
      part.view.fill(part.of(values));
      SpanWriter writer(scratch_.path("u.h5"), own);
      const AddedArray added = writer.add("u", part.view.span(), concatenated)
                                   .as(ValueType::float64)
                                   .dimensions({"row", "x"})
                                   .set("units", "m");
      if (is_async) added.compressed();
      is_async ? writer.commit_async({}).wait() : writer.commit();
      const StoredArray stored = ArrayFile(scratch_.path("u.h5"))["u"];
      EXPECT_EQ(stored.type(), ValueType::float64);
      EXPECT_EQ(stored.dimensions(), (std::vector<std::string>{"row", "x"}));
      EXPECT_EQ(stored.get<std::string>("units"), "m");
      const Part whole(space(), shape, {0, 0}, shape, 0);
      read(whole.view.span(), stored.converted());
      EXPECT_TRUE(whole.view.holds(values));
    });
  }
  on_thread_ranks(2, [&](const Ranks& own) {
    const Part part(space(), shape, {own.rank, 0}, {1, 100}, 0);
    part.view.fill(part.of(values));
    SpanWriter writer(scratch_.path("u.h5"), own);
    writer.add("v", part.view.span(), concatenated).as(ValueType::int8);
    Request request = writer.commit_async({});
    for (int twice = 0; twice < 2; ++twice)
      EXPECT_TRUE(fails_with(ErrorKind::invalid_argument,
                             "rank 1: 'v' has the value 500 at the index (1, 0)",
                             [&] { request.wait(); }));
  });
  EXPECT_TRUE(ArrayFile(scratch_.path("u.h5")).contains("u"));
  EXPECT_EQ(entries_in(scratch_.directory()), 1);
}

SLUICE_ON_EVERY_BACKEND(Distributed, device_memory_of);

/// Each rank has `step` rows, whose values encode the step and the rank.
class Rows : public testing::Test {
 protected:
  struct Rank {
    void hold(std::size_t count) {
      checkpoint.add("u",
                     {(values = std::vector<std::uint64_t>(count)).data(), Space::host, {count}},
                     concatenated);
    }
    void save(std::uint64_t step) {
      hold(1000 * step);
      std::ranges::fill(values, 0x1234'5678'0000 + 100 * step + own.rank);
      checkpoint.save({}, step);
    }
    std::optional<std::uint64_t> restore(std::optional<std::uint64_t> step = std::nullopt) {
      const auto preview = [&](const ArrayFile& file) { hold(file["u"].shape()[0] / own.size); };
      step = step ? checkpoint.restore({}, *step, preview) : checkpoint.restore({}, preview);
      EXPECT_EQ(values, std::vector(1000 * *step, 0x1234'5678'0000 + 100 * *step + own.rank));
      return step;
    }

    Ranks own;
    SpanCheckpoint checkpoint;
    std::vector<std::uint64_t> values{};
  };

  void SetUp() override { SLUICE_SKIP_WITHOUT_HDF5(); }

  void on_ranks(unsigned count, const CheckpointOptions& options,
                const std::function<void(Rank&)>& body) {
    const auto job = [&](const Ranks& own) {
      Rank rank{own, SpanCheckpoint(scratch_.path("run"), own, options)};
      body(rank);
      rank.checkpoint.wait();
    };
    on_thread_ranks(count, job, count);
  }

  [[nodiscard]] std::vector<std::filesystem::path> data_folders() const {
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::directory_iterator(scratch_.path("run"))) {
      if (entry.is_directory()) found.push_back(entry);
    }
    std::ranges::sort(found);
    return found;
  }

  static void damage_values_in(const std::string& file) {
    Bytes bytes = contents_of(file);
    bytes.at(bytes.rfind("\x78\x56\x34\x12")) ^= 1;
    put_file(file, bytes);
  }

  Scratch scratch_;
};

TEST_F(Rows, AnOlderCheckpointOfOtherCountsIsReachedBehindADamagedOne) {
  on_ranks(3, {}, [](Rank& rank) {
    for (const unsigned step : {1, 2}) rank.save(step);
  });
  damage_values_in(file_of_step(scratch_, 2));
  (void)printed_by([&] {
    on_ranks(3, {}, [](Rank& rank) {
      EXPECT_EQ(rank.restore(), 1);
      EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "is damaged", [&] { rank.restore(2); }));
      EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no checkpoint of step 3",
                             [&] { rank.restore(3); }));
    });
  });
}

TEST_F(Rows, AJobThatGoesBackSetsTheLaterCheckpointsAside) {
  const std::string said = printed_by([&] {
    on_ranks(2, {.keep = 9}, [](Rank& rank) {
      for (const unsigned step : {1, 3, 5}) rank.save(step);
      EXPECT_EQ(rank.restore(1), 1);
      EXPECT_EQ(rank.checkpoint.steps(), (Counts{1, 3, 5}));
      rank.save(2);
      EXPECT_EQ(rank.restore(), 2);
      EXPECT_EQ(rank.checkpoint.steps(), (Counts{1, 2}));
    });
  });
  EXPECT_NE(said.find("step-0000000005.set-aside-1.h5"), std::string::npos) << said;
  EXPECT_EQ(entries_in(scratch_.path("run")), 4);
}

TEST_F(Rows, BadInputIsThrownOnAllRanks) {
  std::vector<std::uint64_t> values(12);
  const auto block = [&](std::size_t first, std::size_t count = 2) {
    return ArraySpan(&values[first], Space::host, {count});
  };
  on_ranks(2, {}, [&](Rank& rank) {
    SpanCheckpoint& checkpoint = rank.checkpoint;
    const unsigned own = rank.own.rank;
    const auto refused = [](const char* words, const std::function<void()>& call) {
      EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, words, call));
    };
    const auto save_blocks = [&](const std::vector<ArraySpan>& spans, const Counts& numbers) {
      return [&, spans, numbers] {
        checkpoint.add_blocks("b", ValueType::uint64, own == 0 ? std::vector{block(0)} : spans,
                              own == 0 ? Counts{0} : numbers);
        checkpoint.save({}, 2);
      };
    };
    rank.save(1);
    refused("block 0 of 'b' is given twice, by the ranks 0 and 1", save_blocks({block(2)}, {0}));
    refused("block 1 of 'b' is given twice, by rank 1", save_blocks({block(2), block(4)}, {1, 1}));
    refused("block 1 of 'b' is missing", save_blocks({block(2)}, {2}));
    refused("rank 1: 'b' has the block number -1", save_blocks({block(2)}, {~0UL}));
    refused("rank 1: 'b' has 1 blocks, but 2 block numbers", save_blocks({block(2)}, {1, 2}));
    refused("all blocks must have one shape", save_blocks({block(2, 3)}, {1}));
    refused("but block 2 is uint64 of (3,)", save_blocks({block(2), block(4, 3)}, {1, 2}));
    refused("another of its blocks", save_blocks({block(2), block(2)}, {1, 2}));
    checkpoint.remove("b");
    refused("rank 1 writes 'step-0000000003.h5'", [&] { rank.save(2 + own); });
    refused("rank 1 restores step 2", [&] { rank.restore(1 + own); });
    rank.hold(999 + own);
    refused("add up to 1999", [&] { checkpoint.restore({}); });
    checkpoint.add("u", {values.data(), Space::host, {2, 2 + own}}, concatenated);
    refused("may differ only in their first extent", [&] { checkpoint.save({}, 2); });
    checkpoint.add_blocks("u", ValueType::uint64,
                          std::vector{ArraySpan(&values[own], Space::host, {})},
                          Counts{1999 + own});
    refused("block 2000 is wanted", [&] { checkpoint.restore({}); });
    refused("cannot save or restore",
            [&] { checkpoint.restore({}, [&](const ArrayFile&) { rank.save(2); }); });
    const auto throws_on_one = [&] {
      checkpoint.restore({}, [&](const ArrayFile&) {
        if (own == 1) throw std::length_error("too many");
      });
    };
    if (own == 1) {
      EXPECT_THROW(throws_on_one(), std::length_error);
    } else {
      EXPECT_TRUE(fails_with(ErrorKind::runtime, "rank 1: too many", throws_on_one));
    }
    EXPECT_EQ(rank.restore(), 1);
  });
  EXPECT_EQ(entries_in(scratch_.path("run")), 1);
}

TEST_F(Rows, DataFilesComeAndGoWithTheirCheckpoint) {
  constexpr CheckpointOptions per_host{.files = Files::per_host};
  on_ranks(3, per_host, [](Rank& rank) {
    for (const unsigned step : {1, 2, 3, 3}) rank.save(step);
  });
  on_ranks(3, per_host, [](Rank& rank) { rank.save(4); });
  ASSERT_EQ(data_folders().size(), 2);
  EXPECT_EQ(entries_in(scratch_.path("run")), 4);
  EXPECT_EQ(entries_in(data_folders().back()), 3);

  std::filesystem::remove(data_folders().back() / "host-2.h5");
  const std::string said =
      printed_by([&] { on_ranks(3, per_host, [](Rank& rank) { EXPECT_EQ(rank.restore(), 3); }); });
  EXPECT_NE(said.find("host-2.h5' is missing"), std::string::npos) << said;

  // Both the damaged checkpoint and a checkpoint with a second hard link keep their data files.
  std::filesystem::create_hard_link(file_of_step(scratch_, 3), scratch_.path("run/kept.h5"));
  (void)printed_by([&] { on_ranks(2, {.keep = 1}, [](Rank& rank) { rank.save(5); }); });
  EXPECT_EQ(data_folders().size(), 2);
  EXPECT_EQ(values_of(ArrayFile(scratch_.path("run/kept.h5"))["u"]).size(), 3 * 3000 * 8);
}

TEST_F(Rows, OneProcessReadsMoreDataFilesThanItMayKeepOpen) {
  on_ranks(150, {.files = Files::per_host}, [](Rank& rank) { rank.save(1); });
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit low{entries_in("/proc/self/fd") + 140, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  std::vector<std::uint64_t> values(150'000);
  EXPECT_NO_THROW(read({values.data(), Space::host, {values.size()}},
                       ArrayFile(file_of_step(scratch_, 1))["u"]));
  setrlimit(RLIMIT_NOFILE, &usual);
  for (std::size_t row = 0; row < values.size(); row += 500)
    ASSERT_EQ(values[row], 0x1234'5678'0064 + row / 1000);
}

/// Waits for the file system's timestamp to tick, even if its resolution is one second.
void let_file_settle(const std::string& file) {
  while (detail::FileVersion::of(file)->is_too_recent(detail::FileVersion::clock_nanoseconds()))
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

TEST_F(Rows, NoPieceAsksForTheSizeOfItsFile) {
  const auto queries_for = [&](std::size_t rows) {
    const std::string name = scratch_.path(fmt::format("{}.h5", rows));
    const MockView view(Space::host, ValueType::int32, {rows, 1024}, MockView::by_columns(2));
    const unsigned before = size_queries();
    save_one(name, view);
    let_file_settle(name);
    const unsigned writing = size_queries() - before;
    (void)read(view.span(), ArrayFile(name)["u"]);
    return std::array{writing, size_queries() - before - writing};
  };
  const auto few = queries_for(2048);
  const auto many = queries_for(32768);
  // Each thread may query the file's size once, for its first piece.
  for (const unsigned phase : {0, 1}) EXPECT_LE(many.at(phase), few.at(phase) + 8) << phase;
}

TEST_F(Rows, AFileThatIsCutBetweenTwoPiecesIsRefused) {
  const std::string name = scratch_.path("u.h5");
  const MockView view(Space::host, ValueType::int32, {8192, 1024}, MockView::by_columns(2));
  save_one(name, view);
  let_file_settle(name);
  const StoredArray stored = ArrayFile(name, {.check = false})["u"];
  const std::uint64_t size = std::filesystem::file_size(name);
  std::atomic<unsigned> reads = 0;
  // The file is truncated and then extended to its old size, so the rest reads as zeros.
  const SystemFaults faults([&](std::size_t bytes, off_t /*offset*/) {
    if (++reads == 2) {
      for (const std::uint64_t length : {4096UL, size}) std::filesystem::resize_file(name, length);
    }
    return static_cast<ssize_t>(bytes);
  });
  EXPECT_TRUE(fails_with(ErrorKind::replaced, "written to", [&] {
    read(view.span(), stored, {.path = Path::staged, .page_cache = PageCache::use});
  }));
}

TEST_F(Rows, WhatARankReceivesDoesNotGrowWithTheRanks) {
  const auto traffic_of = [](unsigned ranks) {
    const Scratch scratch;
    std::vector<bench::Traffic> found;
    on_thread_ranks(ranks, [&](const Ranks& own) {
      bench::Traffic traffic;
      Rank rank{own, SpanCheckpoint(scratch.path("run"), counted(own, traffic))};
      for (const unsigned step : {1, 2, 0}) {
        traffic = {};
        step > 0 ? rank.save(step) : (void)rank.restore();
        if (own.rank + 1 == ranks) found.push_back(traffic);
      }
    });
    return found;
  };
  const auto few = traffic_of(4);
  EXPECT_EQ(few.at(1).collectives, 5);
  EXPECT_TRUE(few == traffic_of(40));
}

}  // namespace
}  // namespace sluice::test
