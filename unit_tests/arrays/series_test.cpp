// What a series stores and what it rejects. test_series.py opens series with the viewers' readers.

#include "arrays/mock_view.hpp"
#include "scale/thread_ranks.hpp"

namespace sluice::test {
namespace {

using Names = std::vector<std::string>;

class Output : public IoConfigTest {
 protected:
  void SetUp() override {
    IoConfigTest::SetUp();
    if (!IsSkipped()) SLUICE_SKIP_WITHOUT_HDF5();
  }

  [[nodiscard]] ArrayFile step_1() const { return ArrayFile(scratch_.path("s-0000000001.h5")); }
};

TEST_P(Output, IsConvertedAndTransposedFromASnapshot) {
  const Counts shape{70, 50, 30};
  std::vector<double> values;
  std::vector<float> expected(70 * 50 * 30);
  for (std::size_t number = 0; number < expected.size(); ++number) {
    values.push_back(static_cast<double>(number) + 0.5);
    expected[number % 30 * 3500 + number / 30 % 50 * 70 + number / 1500] =
        static_cast<float>(values.back());
  }
  for (unsigned variant = 0; variant < 12; ++variant) {
    const MockView view(space(), ValueType::float64, shape,
                        variant % 2 == 0 ? MockView::by_rows(3) : MockView::by_columns(3), 2);
    view.fill({reinterpret_cast<const char*>(values.data()), view.bytes()});
    SpanSeries series(scratch_.path("s"), {.snapshot = static_cast<Snapshot>(variant / 4)});
    const AddedArray added = series.add("u", view.span()).as(ValueType::float32);
    if (variant / 2 % 2 == 1) added.compressed();
    series.write({}, 1, 0);
    view.fill(Bytes(view.bytes(), '\0'));
    series.wait();
    EXPECT_EQ(step_1()["u"].dimensions(), (Names{"time", "z", "y", "x"}));
    EXPECT_TRUE(same_bytes(values_of(step_1()["u"]),
                           {reinterpret_cast<const char*>(expected.data()), view.bytes() / 2}));
  }
}

TEST_P(Output, AValueThatDoesNotFitFailsTheStep) {
  const MockView view(space(), ValueType::uint8, {9000}, {0});
  view.fill(Bytes(8000, 1) + Bytes(1000, '\xff'));
  {
    SpanSeries series(scratch_.path("s"));
    series.add("u", view.span()).as(ValueType::int8);
    series.write({}, 1, 0);
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument,
                           "at the index (8000,), which does not fit int8",
                           [&] { series.wait(); }));
  }
  EXPECT_EQ(entries_in(scratch_.directory()), 0);
}

SLUICE_ON_EVERY_BACKEND(Output, device_memory_of);

TEST(SeriesAxes, GoByTheirLettersOrElseByTheirOrder) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const std::vector<float> values(24);
  for (const auto& [given, stored] :
       std::vector<std::pair<Names, Names>>{{{"z", "y", "x"}, {"time", "z", "y", "x"}},
                                            {{"Y_m", "X_m", "Z_m"}, {"time", "Z_m", "Y_m", "X_m"}},
                                            {{"x1", "x2", "x3"}, {"time", "x3", "x2", "x1"}},
                                            {{"r", "z", "phi"}, {"time", "z", "phi", "r"}}}) {
    SpanSeries series(scratch.path("s"));
    for (std::size_t axis = 0; axis < 3; ++axis)
      series.coordinate(given[axis], std::vector<double>(2 + axis));
    series.add("u", {values.data(), Space::host, {2, 3, 4}});
    series.write({}, 1, 0);
    EXPECT_EQ(ArrayFile(scratch.path("s-0000000001.h5"))["u"].dimensions(), stored);
  }
}

TEST(SeriesParticles, KeepTheirValuesWhenTwoKindsBecomeEquallyMany) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const std::vector<float> values(40);
  SpanSeries series(scratch.path("s"));
  for (const std::uint64_t electrons : {4, 5}) {
    series.points("e", {&values[0], Space::host, {electrons, 2}}, concatenated);
    series.points("i", {&values[10], Space::host, {5, 2}}, concatenated);
    series.add("charge", {&values[20], Space::host, {electrons}}, concatenated);
    series.write({}, 1, 0);
    EXPECT_EQ(ArrayFile(scratch.path("s-0000000001.h5"))["charge"].dimensions(),
              (Names{"time", "e_index"}));
  }
}

TEST(SeriesInput, NeverReplacesAFieldWithParticlesOfItsName) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const std::vector<float> values(24);
  const ConstArraySpan field(values.data(), Space::host, {4, 5});
  const ConstArraySpan rows(&values[20], Space::host, {4});
  SpanSeries series(scratch.path("s"));
  series.add("T", field);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'T' names both",
                         [&] { series.add("T", rows, concatenated); }));
  series.write({}, 1, 0);
  series.wait();
  EXPECT_EQ(ArrayFile(scratch.path("s-0000000001.h5"))["T"].shape(), (Counts{1, 5, 4}));
  series.remove("T");
  series.points("T", rows, concatenated);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "not a row of 2 or 3 coordinates",
                         [&] { series.write({}, 2, 1); }));
}

TEST(SeriesInput, WithARepeatedTimeIsReported) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const std::vector<float> values(4);
  SpanSeries series(scratch.path("s"));
  series.add("u", {values.data(), Space::host, {4}});
  const auto notes_of = [&](std::uint64_t step, double time) {
    testing::internal::CaptureStderr();
    series.write({}, step, time);
    series.wait();
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(notes_of(1, 0.5), "");
  EXPECT_EQ(notes_of(1, 0.5), "");
  EXPECT_NE(notes_of(2, 0.5).find("steps 1 and 2 both have the time 0.5"), std::string::npos);
}

TEST(SeriesInput, ThatIsBadOnOneRankIsThrownOnAll) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  const std::vector<float> values(24);
  const ConstArraySpan plane(values.data(), Space::host, {4, 6});
  bench::on_thread_ranks(2, [&](const detail::Ranks& own) {
    const auto refused = [&](const char* words, const std::function<void(SpanSeries&)>& slip,
                             double time = 0) {
      SpanSeries series(scratch.path("s"), own);
      series.coordinate("x", {0, 1, 2, 3});
      series.coordinate("y", {0, 1, 2, 3, 4, 5});
      series.add("u", plane);
      series.write({}, 1, 0);
      if (own.rank == 1) slip(series);
      EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, words,
                             [&] { series.write({}, 2, own.rank * time); }));
    };
    refused("rank 1: 'u' has 4 values along 'x', but that coordinate has 3", [](auto& series) {
      series.coordinate("x", {0, 1, 2});
    });
    refused("'u' has 6 values along 'y', but that coordinate has 7",
            [](auto& series) { series.coordinate("y", std::vector<double>(7)); });
    refused("'y' has the shape (7,) on rank 1, but the shape (6,) on rank 0", [](auto& series) {
      series.coordinate("y", std::vector<double>(7));
      series.remove("u");
    });
    refused("'u' has keep_bits(5) on rank 1, but no keep_bits on rank 0",
            [&](auto& series) { series.add("u", plane).keep_bits(5); });
    refused("rank 0 saves 4 arrays, but rank 1 saves 5", [&](auto& series) {
      series.add("v", {values.data() + 1, Space::host, {}});
    });
    refused("'x' has other values on rank 1", [](auto& series) {
      series.coordinate("x", {0, 1, 2, 4});
    });
    refused(
        "'time' has other values on rank 1", [](auto&) {}, 1);
    refused(
        "the time of step 2 is", [](auto&) {}, INFINITY);
    refused("needs a Placement", [&](auto& series) {
      series.remove("u");
      series.add("u", plane, concatenated).dimensions({"x", "y"});
    });
    refused("the dimension 'x' twice", [&](auto& series) {
      series.add("u", plane).dimensions({"x", "x"});
    });
    refused("its attribute 'units' of 'u' is 'm'",
            [&](auto& series) { series.add("u", plane).set("units", "m"); });
  });
  EXPECT_EQ(entries_in(scratch.directory()), 2);

  SpanSeries series(scratch.path("s"));
  for (const char* name : {"a:b", "a\\b", "a\uFFFF"})
    EXPECT_TRUE(
        fails_with(ErrorKind::invalid_argument, "a colon", [&] { series.add(name, plane); }));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "both a coordinate and",
                         [&] { series.add("time", plane); }));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "2 axes, but 1 names",
                         [&] { series.add("u", plane).dimensions({"x"}); }));
  series.remove("u");
  series.points("u", plane, concatenated);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "2 or 3 coordinates",
                         [&] { series.write({}, 2, 0); }));
}

}  // namespace
}  // namespace sluice::test
