// Applies each kind of damage at each offset of a small file, and reads stored version 1 files.

#include "arrays/mock_view.hpp"
#include "base/fail.hpp"
#include "formats/description.hpp"
#include "scale/thread_ranks.hpp"
#include "support/rng.hpp"

namespace sluice::test {
namespace {

const std::string version_1 = SLUICE_VERSION_1_FILES "/";

template <class Value>
Bytes counting(int count, int sign) {
  std::vector<Value> values(count);
  for (int place = 0; place < count; ++place)
    values[place] = static_cast<Value>(sign * (place + 1));
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

const Bytes u_values = counting<double>(30, 1);
const Bytes id_values = counting<std::int16_t>(7, -1);

/// How much of a file its checksums cover.
enum class Covered { values, all_but_texts, all };

std::string summary_of(const ArrayFile& file, Covered covered) {
  std::multiset<std::string> parts;
  for (const StoredArray& array : file.arrays()) {
    EXPECT_TRUE(array.why_unreadable() || array.is_checksummed());
    parts.insert(values_of(array) +
                 (covered == Covered::values
                      ? ""
                      : array.name() + array.type_name() + detail::shape_text(array.shape())));
  }
  for (const auto& [name, value] : file.attributes().all()) {
    const bool is_text = std::holds_alternative<std::string>(value);
    if (covered != Covered::values)
      parts.insert(name +
                   (is_text && covered != Covered::all ? "" : detail::attribute_text(value)));
  }
  return std::reduce(parts.begin(), parts.end());
}

/// Removes the seal, as libhdf5 does when it opens a file for writing (see test_arrays.py).
Bytes without_seal(const Bytes& file) { return file.substr(0, file.rfind("SLUICE\x01\n")); }

void for_each_damage(const Bytes& intact,
                     const std::function<void(const Bytes&, const std::string&)>& visit) {
  constexpr std::size_t page = 4096;
  // Sanitized builds test a sample of the offsets. The seed selects the sample.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr std::size_t one_in = 40;
#else
  constexpr std::size_t one_in = 1;
#endif
  Rng rng;
  const auto zeroed = [&](std::size_t at, std::size_t size) {
    size = std::min(size, intact.size() - at);
    return Bytes(intact).replace(at, size, size, '\0');
  };
  for (std::size_t at = 0; at < intact.size(); ++at) {
    // Ranks pad their parts to whole pages, and all offsets deep in the padding are equivalent.
    const bool is_padding =
        intact.find_first_not_of('\0', at - std::min<std::size_t>(at, 32)) > at + 32;
    if (!rng.one_in(is_padding && intact.size() > 4 * page ? 200 * one_in : one_in)) continue;
    visit(intact.substr(0, at), fmt::format("cut at {}", at));
    if (intact[at] != 0) {
      visit(zeroed(at, intact.size()), fmt::format("zeros from {} on", at));
      visit(zeroed(at, page), fmt::format("a page of zeros at {}", at));
    }
    Bytes flipped = intact;
    const std::uint64_t bit = rng.below(8);
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << bit);
    visit(flipped, fmt::format("bit {} flipped at {}", bit, at));
  }
}

class Damage : public testing::Test {
 protected:
  void SetUp() override { SLUICE_SKIP_WITHOUT_HDF5(); }

  void expect_right_or_refused(const Bytes& intact, Covered covered) const {
    const std::string right = summary_of(ArrayFile(scratch_.file(intact)), covered);
    ASSERT_NE(right.find(u_values), std::string::npos);
    std::size_t refused = 0;
    for_each_damage(intact, [&](const Bytes& bytes, const std::string& damage) {
      if (HasFailure()) return;
      SCOPED_TRACE(damage);
      try {
        EXPECT_TRUE(same_bytes(summary_of(ArrayFile(scratch_.file(bytes)), covered), right));
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::wrong_bytes) << error.what();
        ++refused;
      }
    });
    EXPECT_GT(refused, 0);
  }

  /// With more than 8 links or attributes, HDF5 switches to another storage structure.
  [[nodiscard]] Bytes saved(const std::string& name, int further, bool compresses = false) const {
    const MockView u(Space::host, ValueType::float64, {6, 5}, MockView::by_rows(2));
    u.fill(u_values);
    SpanWriter writer(scratch_.path(name), {});
    const AddedArray added = writer.add("u", u.span());
    if (compresses) added.compressed();
    for (int number = 0; number < further; ++number) {
      writer.add_named({.name = fmt::format("{}{}", number == 0 ? "group/v" : "v", number),
                        .memory = u.span(),
                        .may_repeat = true});
      writer.set(fmt::format("number{}", number), 0.5 + number);
      writer.set(fmt::format("text{}", number), std::string(3 * number, 'a') + "b");
    }
    writer.commit();
    return contents_of(scratch_.path(name));
  }

  /// Small files in memory keep the many rounds quick.
  Scratch scratch_{"/dev/shm"};
};

TEST_F(Damage, InSafetensorsGivesTheRightValuesOrWrongBytes) {
  expect_right_or_refused(saved("u.safetensors", 3), Covered::all);
  expect_right_or_refused(contents_of(version_1 + "arrays.safetensors"), Covered::values);
}

TEST_F(Damage, InHdf5GivesTheRightValuesOrWrongBytes) {
  expect_right_or_refused(saved("u.h5", 2), Covered::all);
  expect_right_or_refused(contents_of(version_1 + "arrays.h5"), Covered::all);
}

TEST_F(Damage, InHdf5WithoutItsSealGivesTheRightValuesOrWrongBytes) {
  for (const int further : {2, 9})
    expect_right_or_refused(without_seal(saved("u.h5", further)), Covered::all);
  expect_right_or_refused(without_seal(contents_of(version_1 + "arrays.h5")),
                          Covered::all_but_texts);
}

TEST_F(Damage, InCompressedHdf5GivesTheRightValuesOrWrongBytes) {
  expect_right_or_refused(saved("u.h5", 0, true), Covered::all);
  expect_right_or_refused(without_seal(saved("u.h5", 0, true)), Covered::all);
}

TEST_F(Damage, InACheckpointOfRanksGivesTheRightValuesOrWrongBytes) {
  bench::on_thread_ranks(3, [&](const detail::Ranks& ranks) {
    const MockView rows(Space::host, ValueType::float64, {2, 5}, MockView::by_rows(2));
    rows.fill(u_values.substr(ranks.rank * rows.bytes(), rows.bytes()));
    SpanCheckpoint checkpoint(scratch_.path("run"), ranks, {});
    checkpoint.add("u", rows.span(), Placement{{6, 5}, {2 * ranks.rank, 0}});
    checkpoint.set("note", "some text");
    checkpoint.save({}, 1);
  });
  const Bytes intact = contents_of(scratch_.path("run/step-0000000001.h5"));
  expect_right_or_refused(intact, Covered::all);
  expect_right_or_refused(without_seal(intact), Covered::all);
  expect_right_or_refused(without_seal(contents_of(version_1 + "three_ranks/step-0000000040.h5")),
                          Covered::all_but_texts);
}

// The .npy format has no checksums, so the test requires only that no value moves or goes missing.
TEST_F(Damage, InTheHeaderOfNpyNeverShiftsTheValues) {
  const Bytes intact = saved("u.npy", 0);
  for_each_damage(intact, [&](const Bytes& bytes, const std::string& damage) {
    try {
      const StoredArray array = ArrayFile(scratch_.file(bytes)).only_array();
      const detail::StoredBox& box = array.description()->boxes.at(0);
      EXPECT_EQ(box.offset, intact.size() - u_values.size()) << damage;
      EXPECT_EQ(values_of(array).size(), u_values.size()) << damage;
    } catch (const Error& error) {
      // Some damage names a type or a version that Sluice does not read.
      EXPECT_TRUE(error.kind() == ErrorKind::wrong_bytes ||
                  error.kind() == ErrorKind::invalid_argument)
          << damage << error.what();
    }
  });
}

TEST_F(Damage, IsNoObstacleWithTheChecksOff) {
  for (const char* name : {"u.h5", "u.safetensors"}) {
    Bytes bytes = saved(name, 2);
    bytes.replace(bytes.find("aaab"), 4, "aaac");
    const std::string file = scratch_.file(bytes);
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "checksum", [&] { ArrayFile{file}; }));
    const ArrayFile unchecked(file, {.check = false});
    EXPECT_EQ(unchecked.get<std::string>("text1"), "aaac");
    EXPECT_FALSE(unchecked["u"].is_checksummed());
    EXPECT_EQ(values_of(unchecked["u"]), u_values);
  }
}

TEST(Version1, FilesOpenWholeAndVerify) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  for (const char* name : {"arrays.h5", "arrays.safetensors", "one_rank/step-0000000040.h5",
                           "three_ranks/step-0000000040.h5"}) {
    SCOPED_TRACE(name);
    const ArrayFile file(version_1 + name);
    EXPECT_EQ(file.arrays().size(), 2);
    EXPECT_EQ(file["u"].shape(), (Counts{6, 5}));
    EXPECT_EQ(values_of(file["u"]) + values_of(file["mesh/ids"]), u_values + id_values);
    EXPECT_EQ(file.get<double>("time"), 0.25);
    EXPECT_EQ(file.get<std::string>("note"), "some text");
    Bytes bytes = contents_of(version_1 + name);
    bytes.at(bytes.find(u_values.substr(200))) ^= 1;
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "checksum",
                           [&] { values_of(ArrayFile(scratch.file(bytes))["u"]); }));
  }
}

TEST(Version1, CheckpointsAreRestoredAndThenOutdated) {
  SLUICE_SKIP_WITHOUT_HDF5();
  for (const char* folder : {"one_rank", "three_ranks"}) {
    const Scratch scratch;
    std::filesystem::copy(version_1 + folder, scratch.path("run"));
    {
      const MockView u(Space::host, ValueType::float64, {6, 5}, MockView::by_columns(2), 1);
      SpanCheckpoint checkpoint(scratch.path("run"), {.keep = 1});
      checkpoint.add("u", u.span());
      EXPECT_EQ(checkpoint.restore({}), 40);
      EXPECT_TRUE(u.holds(u_values));
      EXPECT_EQ(checkpoint.attributes().get<std::string>("note"), "some text");
      checkpoint.save({}, 50);
    }
    EXPECT_EQ(entries_in(scratch.path("run")), 1);
  }
}

}  // namespace
}  // namespace sluice::test
