// Compressed arrays, through the pipeline and in checkpoints. unit_tests/python checks the files
// against other readers and writers.

#include <sys/resource.h>

#include "arrays/fields.hpp"
#include "arrays/solver.hpp"
#include "formats/description.hpp"
#include "scale/thread_ranks.hpp"
#include "support/simulated_gpu.hpp"

namespace sluice::test {
namespace {

std::vector<detail::StoredChunk> chunks_of(const StoredArray& array) {
  const detail::StoredBox& stored = array.description()->boxes.at(0);
  return stored.grid->locate({{}, stored.box.extents})->all;
}

class CompressionTest : public IoConfigTest {
 protected:
  void SetUp() override {
    IoConfigTest::SetUp();
    SLUICE_SKIP_WITHOUT_HDF5();
  }

  static MockView mock_view(const Counts& shape, bool is_transposed,
                            ValueType type = ValueType::float32) {
    return {space(), type, shape,
            is_transposed ? MockView::by_columns(shape.size()) : MockView::by_rows(shape.size()),
            is_transposed ? 1U : 0U};
  }
  static Stream stream() { return {backend_of(space())}; }

  const std::string name_ = scratch_.path("u.h5");
  /// The array has three chunks, of which the last is padded.
  const Counts shape_{23, 100, 257};
  const Bytes values_ = smooth_field(23 * 100 * 257);
};

class CompressedPaths : public CompressionTest {};

TEST_P(CompressedPaths, MoveOnlyTheCompressedBytes) {
  for (const bool is_transposed : {false, true}) {
    const MockView view = mock_view(shape_, is_transposed);
    view.fill(values_);
    const Receipt saved =
        save_compressed(name_, view, path() == Path::mapped ? Options() : options());
    const std::size_t size = std::filesystem::file_size(name_);
    EXPECT_LT(size, values_.size() / 3);
    EXPECT_TRUE(saved.bytes() < size && saved.bytes() > size - 8 * kib) << saved.bytes();
    view.fill(Bytes(values_.size(), 'p'));
    const Receipt receipt = read(view.span(), ArrayFile(name_)["u"], options());
    EXPECT_TRUE(view.holds(values_));
    EXPECT_TRUE(receipt.bytes() > size * 0.9 && receipt.bytes() < size + 128 * kib)
        << receipt.bytes();
    if (path() == Path::automatic) continue;
    EXPECT_EQ(receipt.route(), read(Buffer(space(), size), Storage(name_), 0, options()).route());
  }
}

TEST_P(CompressedPaths, ServeACheckpoint) {
  const MockView view = mock_view(shape_, true);
  view.fill(values_);
  SpanCheckpoint saving(
      scratch_.path("run"),
      {.transfer = path() == Path::mapped ? Options() : options(), .compress = true});
  saving.add("u", view.span());
  saving.save(stream(), 3);
  view.fill(Bytes(values_.size(), 'p'));
  EXPECT_EQ(saving.restore(stream()), 3);
  EXPECT_TRUE(view.holds(values_));
}

SLUICE_ON_EVERY_BACKEND(CompressedPaths, file_configs);

class Compressed : public CompressionTest {};

TEST_P(Compressed, ArraysOfAnyTypeAndShapeComeBackWholeAndByBoxes) {
  Rng rng(32);
  for (std::uint64_t round = 0; round < soak_operations() / 300 && !HasFailure(); ++round) {
    const ValueType type = rng.among(std::span(detail::all_types).first(20)).type;
    const std::size_t width = element_bytes(type);
    Counts shape(rng.below(6));
    std::uint64_t room = (rng.one_in(4) ? 2500 * kib : 60 * kib) / width;
    for (std::uint64_t& extent : shape)
      room /= extent = &extent == &shape.back() ? room : 1 + rng.below(std::min(room, 20UL));
    std::ranges::shuffle(shape, std::mt19937_64(rng.any()));
    SCOPED_TRACE(detail::shape_text(shape) + std::string(to_string(type)));
    const MockView view = mock_view(shape, rng.one_in(2), type);
    const Bytes values =
        mixed_planes(rng, view.bytes() / width, width, shape.empty() ? 1 : shape.back());
    view.fill(values);
    save_compressed(name_, view, {.piece = rng.below(2) * 4 * kib});
    const StoredArray stored = ArrayFile(name_)["u"];
    EXPECT_TRUE(stored.is_checksummed());
    EXPECT_TRUE(same_bytes(values_of(stored), values));
    for (const bool is_whole : {true, false}) {
      Counts start;
      Counts extents;
      for (const std::uint64_t extent : shape) {
        start.push_back(is_whole ? 0 : rng.below(extent));
        extents.push_back(is_whole ? extent : 1 + rng.below(extent - start.back()));
      }
      const MockView box = mock_view(extents, rng.one_in(2), type);
      const StoredArray source = (rng.one_in(4) ? stored.unchecked() : stored).at(start);
      rng.one_in(2) ? read(box.span(), source) : enqueue_read(stream(), box.span(), source).wait();
      EXPECT_TRUE(box.holds(box_of(values, width, shape, start, extents)));
    }
  }
}

TEST_P(Compressed, FilesAreTheSameOnAnyThreads) {
  const MockView view = mock_view(shape_, false);
  view.fill(values_);
  save_compressed(scratch_.path("first.h5"), view, {.threads = 1});
  save_compressed(name_, view, {.threads = 3, .piece = 512});
  EXPECT_TRUE(same_bytes(contents_of(name_), contents_of(scratch_.path("first.h5"))));
}

TEST_P(Compressed, NoiseCostsHardlyMoreThanPlainBytes) {
  for (const Counts& shape : {Counts{67, 67, 151}, Counts{2, 270'001}}) {
    const MockView view = mock_view(shape, false);
    view.fill(random_bytes(view.bytes()));
    save_compressed(name_, view);
    EXPECT_LT(std::filesystem::file_size(name_), view.bytes() * 1.005);
  }
}

TEST_P(Compressed, ArraysAreConvertedAndRoundedBesidePlainOnes) {
  const MockView view = mock_view(shape_, true);
  view.fill(values_);
  const auto save = [&](ValueType type) {
    SpanWriter writer(name_);
    const auto add = [&](const char* name) {
      return writer.add_named({.name = name, .memory = view.span(), .may_repeat = true}).as(type);
    };
    add("z/compressed").compressed();
    add("plain");
    add("a").compressed();
    writer.commit_async(stream()).wait();
  };
  save(ValueType::bfloat16);
  const ArrayFile file(name_);
  for (const char* name : {"a", "z/compressed"})
    EXPECT_TRUE(same_bytes(values_of(file[name]), values_of(file["plain"])));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "at the index (0, 0, 1), which does not fit",
                         [&] { save(ValueType::int8); }));
  const MockView integers = mock_view(shape_, false, ValueType::int32);
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "has the value 0.125 at the index (0, 0, 1)",
                 [&] { read_async(stream(), integers.span(), file["a"].converted()).wait(); }));
}

TEST_P(Compressed, DamageToAChunkIsFoundAndDamageToItsIndexCostsNoValue) {
  const MockView view = mock_view(shape_, true);
  view.fill(values_);
  save_compressed(name_, view);
  const Bytes intact = contents_of(name_);
  const detail::StoredChunk chunk = chunks_of(ArrayFile(name_)["u"]).at(1);
  const auto flipped_at = [&](std::size_t at) {
    Bytes bytes = intact;
    bytes.at(at) ^= 16;
    view.fill(Bytes(values_.size(), 'p'));
    return ArrayFile(scratch_.file(bytes, "damaged.h5"))["u"];
  };
  for (const std::size_t at : {2U, 15U, chunk.size / 3, chunk.size / 2}) {
    const StoredArray stored = flipped_at(chunk.offset + at);
    EXPECT_TRUE(
        fails_with(ErrorKind::wrong_bytes, "is damaged", [&] { read(view.span(), stored); }));
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "is damaged",
                           [&] { enqueue_read(stream(), view.span(), stored).wait(); }));
  }
  ASSERT_EQ(chunk.index_bytes == 0, detail::is_host_memory(space()));
  if (chunk.index_bytes == 0) return;
  for (const std::size_t at : {0U, 7U, chunk.index_bytes / 2}) {
    read(view.span(), flipped_at(chunk.offset + chunk.size + at));
    EXPECT_TRUE(view.holds(values_));
  }
}

TEST_P(Compressed, CheckpointsHoldTheValuesAtTheCall) {
  unsigned step = 0;
  const MockView u = mock_view(shape_, true);
  const MockView ids(Space::host, ValueType::float32, {1000}, {0});
  const MockView plain = mock_view({500}, false);
  const auto fill = [&](unsigned seed) {
    // The second save needs a larger snapshot than the first.
    u.fill(seed % 2 == 0 ? random_bytes(u.bytes(), seed) : smooth_field(u.bytes() / 4, seed));
    ids.fill(smooth_field(1000, seed));
    plain.fill(smooth_field(500, seed));
    return u.image() + ids.image() + plain.image();
  };
  for (const Snapshot snapshot : {Snapshot::pinned, Snapshot::device, Snapshot::none}) {
    SpanCheckpoint checkpoint(scratch_.path("run"), {.snapshot = snapshot});
    checkpoint.add("u", u.span()).compressed();
    checkpoint.add("plain", plain.span());
    checkpoint.add("mesh/ids", ids.span()).compressed();
    for (int saves = 0; saves < 2; ++saves) {
      const Bytes saved = fill(++step);
      checkpoint.save(stream(), step);
      fill(1001);
      EXPECT_EQ(checkpoint.wait().bytes() < u.bytes() / 3, step % 2 == 1);
      EXPECT_EQ(checkpoint.restore(stream()), step);
      EXPECT_TRUE(same_bytes(u.image() + ids.image() + plain.image(), saved));
    }
  }
  EXPECT_EQ(entries_in(scratch_.path("run")), 2);
}

TEST_P(Compressed, CheckpointsOfRanksAreRestoredByAnyOthers) {
  unsigned step = 0;
  // With 24 ranks, one rank has no values.
  for (const auto& [ranks, snapshot] : {std::pair(3U, Snapshot::pinned),
                                        {2U, Snapshot::none},
                                        {24U, Snapshot::pinned},
                                        {1U, Snapshot::device}}) {
    const Bytes before = smooth_field(values_.size() / 4, step);
    const Bytes after = smooth_field(values_.size() / 4, step + 1);
    bench::on_thread_ranks(
        ranks, [&, count = ranks, snapshot = snapshot](const detail::Ranks& own) {
          const Counts start{shape_[0] * own.rank / count, 0, 0};
          const Counts extents{shape_[0] * (own.rank + 1) / count - start[0], shape_[1], shape_[2]};
          const MockView view = mock_view(extents, own.rank % 2 == 1);
          SpanCheckpoint checkpoint(scratch_.path("run"), own,
                                    {.snapshot = snapshot, .compress = true});
          checkpoint.add("u", view.span(), Placement{shape_, start});
          EXPECT_EQ(checkpoint.restore({}).value_or(0), step);
          EXPECT_TRUE(step == 0 || view.holds(box_of(before, 4, shape_, start, extents)));
          view.fill(box_of(after, 4, shape_, start, extents));
          checkpoint.save({}, step + 1);
          checkpoint.wait();
        });
    const std::string file = file_of_step(scratch_, ++step);
    EXPECT_LT(std::filesystem::file_size(file), values_.size() / 2);
    EXPECT_TRUE(same_bytes(values_of(ArrayFile(file)["u"]), after));
  }
}

SLUICE_ON_EVERY_BACKEND(Compressed, spaces_of);

TEST(Compression, IsRefusedByNameWhereItCannotBe) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const MockView view(Space::host, ValueType::int32, {4}, {0});
  for (const char* name : {"u.npy", "u.safetensors"}) {
    SpanWriter writer(scratch.path(name));
    const AddedArray added = writer.add("u", view.span());
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'u' cannot be compressed",
                           [&] { added.compressed(); }));
    writer.discard();
  }
  bench::on_thread_ranks(2, [&](const detail::Ranks& ranks) {
    SpanCheckpoint checkpoint(scratch.path("run"), ranks, {.compress = ranks.rank == 0});
    checkpoint.add("u", view.span());
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no compression on rank 1",
                           [&] { checkpoint.save({}, 1); }));
  });
}

TEST(Compression, NeedsOnlyTheRoomThatItTakes) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const MockView view(Space::host, ValueType::float32, {1 << 20}, {0});
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit low{view.bytes() / 2, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
  view.fill(smooth_field(1 << 20));
  EXPECT_NO_THROW(save_compressed(scratch.path("u.h5"), view));
  view.fill(random_bytes(view.bytes()));
  EXPECT_TRUE(
      fails_with(ErrorKind::io, "ulimit -f", [&] { save_compressed(scratch.path("u.h5"), view); }));
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_TRUE(same_bytes(values_of(ArrayFile(scratch.path("u.h5"))["u"]), smooth_field(1 << 20)));
}

TEST(Compression, KeepsTheChunksOfWhichAReadTookAPart) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const MockView view(Space::host, ValueType::float32, {500, 500}, MockView::by_rows(2));
  const MockView row(Space::host, ValueType::float32, {500}, {0});
  for (const unsigned seed : {1, 2}) {
    const Bytes values = smooth_field(500 * 500, seed);
    view.fill(values);
    save_compressed(scratch.path("u.h5"), view);
    const StoredArray stored = ArrayFile(scratch.path("u.h5"))["u"];
    for (const std::uint64_t index : {7, 400}) {
      EXPECT_EQ(read(row.span(), stored.index(0, index)).route() == Route::decoded, index == 400);
      EXPECT_TRUE(row.holds(values.substr(index * row.bytes(), row.bytes())));
    }
  }
}

}  // namespace
}  // namespace sluice::test
