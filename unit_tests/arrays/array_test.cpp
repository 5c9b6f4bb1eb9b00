// Saves and loads arrays in every format and every memory space.

#include "arrays/mock_view.hpp"
#include "support/rng.hpp"

namespace sluice::test {
namespace {

class Arrays : public IoConfigTest {
 protected:
  void SetUp() override {
    IoConfigTest::SetUp();
    SLUICE_SKIP_WITHOUT_HDF5();
  }

  MockView any_layout(ValueType type, const Counts& extents) {
    Counts order = MockView::by_rows(extents.size());
    if (!rng_.one_in(3)) std::ranges::shuffle(order, std::mt19937_64(rng_.any()));
    return {space(), type, extents, order, extents.size() < 5 ? rng_.below(2) : 0};
  }

  /// Saves an array from one layout, then reads the whole array and a box of it into other layouts.
  void expect_kept(const std::string& name, ValueType type, const Counts& shape,
                   const Options& options) {
    SCOPED_TRACE(name + " " + std::string(to_string(type)) + testing::PrintToString(shape));
    const MockView saved = any_layout(type, shape);
    const Bytes values = random_bytes(saved.bytes(), static_cast<unsigned>(rng_.any()));
    saved.fill(values);
    EXPECT_EQ(save_one(scratch_.path(name), saved, options).bytes(), values.size());

    const StoredArray stored = ArrayFile(scratch_.path(name))["u"];
    EXPECT_EQ(stored.is_checksummed(),
              name.ends_with(".h5") ? !values.empty() : !name.ends_with(".npy"));
    const MockView whole = any_layout(type, shape);
    EXPECT_EQ(read(Stream{}, whole.span(), stored, options).bytes(), values.size());
    EXPECT_TRUE(whole.holds(values));

    Counts start;
    Counts extents;
    for (const std::uint64_t extent : shape) {
      start.push_back(rng_.one_in(3) ? 0 : rng_.below(extent / 2 + 1));
      extents.push_back(extent - start.back() - (rng_.one_in(2) ? 0 : rng_.below(extent / 2 + 1)));
    }
    const MockView part = any_layout(type, extents);
    const Bytes expected =
        box_of(values, saved.span().layout().element_bytes, shape, start, extents);
    if (type == ValueType::float4_e2m1fn) start.back() *= 2;
    const StoredArray box = (rng_.one_in(3) ? stored.unchecked() : stored).at(start);
    const Stream stream{backend_of(space())};
    (rng_.one_in(2) ? read_async(stream, part.span(), box, options)
                    : enqueue_read(stream, part.span(), box, options))
        .wait();
    EXPECT_TRUE(part.holds(expected));
  }

  Rng rng_{16};
  const std::array<std::string, 3> names_{"u.h5", "u.npy", "u.safetensors"};
};

TEST_P(Arrays, ManyOfSeveralFilesAreOneRequest) {
  std::vector<MockView> views;
  std::vector<Bytes> values;
  std::vector<ArrayPart> parts;
  std::uint64_t bytes = 0;
  for (const std::string name : {"many.h5", "many.safetensors"}) {
    const std::size_t first = views.size();
    SpanWriter writer(scratch_.path(name), {});
    for (unsigned number = 0; number < 30; ++number) {
      const MockView& view =
          views.emplace_back(any_layout(ValueType::int16, {rng_.below(70), rng_.below(90)}));
      view.fill(values.emplace_back(random_bytes(view.bytes(), number)));
      writer.add(std::to_string(number), view.span());
    }
    (void)writer.commit();
    const ArrayFile file(scratch_.path(name));
    for (std::size_t number = first; number < views.size(); ++number) {
      // Skips some arrays, which leaves gaps among the values and among the checksums.
      if (rng_.one_in(5)) continue;
      const StoredArray stored = file[std::to_string(number - first)];
      views[number].fill(Bytes(views[number].bytes(), 'p'));
      parts.push_back({views[number].span(), rng_.one_in(2) ? stored : stored.unchecked()});
      bytes += views[number].bytes();
    }
  }
  std::ranges::shuffle(parts, std::mt19937_64(rng_.any()));
  EXPECT_EQ(read_arrays_async({}, parts, {}).wait().bytes(), bytes);
  for (std::size_t number = 0; number < views.size(); ++number)
    EXPECT_TRUE(views[number].holds(values[number])) << number;
}

TEST_P(Arrays, KeepEachValueAtItsIndex) {
  for (std::uint64_t round = 0; round < soak_operations() / 100; ++round) {
    const std::string& name = rng_.among(names_);
    const detail::TypeInfo& facts = rng_.among(detail::all_types);
    if ((name == "u.npy" && facts.in_npy.empty()) ||
        (name == "u.safetensors" && facts.in_safetensors.empty()))
      continue;
    Counts shape(std::max<std::size_t>(rng_.below(9), facts.values_per_element() - 1));
    std::uint64_t room = 20'000;
    for (std::uint64_t& extent : shape) {
      extent = 1 + rng_.below(std::min(room, rng_.one_in(3) ? room : 7));
      room /= extent;
    }
    if (!shape.empty() && rng_.one_in(12)) shape[rng_.below(shape.size())] = 0;
    std::ranges::shuffle(shape, std::mt19937_64(rng_.any()));
    expect_kept(name, facts.type, shape, {.piece = rng_.one_in(2) ? 0 : 512 + rng_.below(40'000)});
  }
}

TEST_P(Arrays, OfManyBatchesKeepThemToo) {
  for (const std::string& name : names_)
    expect_kept(name, ValueType::complex64, {13, 121, 203}, {});
}

TEST_P(Arrays, OfAnotherTypeRankOrShapeAreRefusedWithBothNamed) {
  save_one(scratch_.path("u.h5"), any_layout(ValueType::float32, {4, 6}));
  const ArrayFile file(scratch_.path("u.h5"));
  const auto refuses = [&](const char* words, ValueType type, const Counts& extents,
                           const StoredArray& source) {
    const MockView view = any_layout(type, extents);
    const Bytes before = view.image();
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, words,
                           [&] { read(Stream{}, view.span(), source, {}); }));
    EXPECT_TRUE(same_bytes(view.image(), before));
  };
  refuses("is float32, but the View is int32", ValueType::int32, {4, 6}, file["u"]);
  refuses("(4, 6), of rank 2, but the View has rank 1", ValueType::float32, {24}, file["u"]);
  refuses("(4, 6), but the View has (6, 4)", ValueType::float32, {6, 4}, file["u"]);
  refuses("(4, 6), but the View has (2, 6)", ValueType::float32, {2, 6}, file["u"]);
  refuses("no box of (2, 6) at (3, 0)", ValueType::float32, {2, 6}, file["u"].at({3, 0}));
  refuses("no box of (2, 6) at (0,)", ValueType::float32, {2, 6}, file["u"].at({0}));
  refuses("no box", ValueType::float32, {2, 6}, file["u"].at({-1, 0}));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no array 'v'; it has 'u'",
                         [&] { (void)file["v"]; }));
}

TEST_P(Arrays, WithAFlippedBitAreNamedWhereverAReadTouchesIt) {
  const Counts shape{300, 500};
  const MockView view = any_layout(ValueType::float64, shape);
  const Bytes values = random_bytes(view.bytes());
  for (const char* name : {"u.h5", "u.safetensors"}) {
    view.fill(values);
    save_one(scratch_.path(name), view);
    Bytes bytes = contents_of(scratch_.path(name));
    bytes.at(bytes.find(values) + (290 * 500 + 7) * 8) ^= 4;
    const StoredArray stored = ArrayFile(scratch_.file(bytes, name))["u"];
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "'u' in " + scratch_.path(name) + " is damaged",
                           [&] { read(Stream{}, view.span(), stored, {}); }));
    const MockView part = any_layout(ValueType::float64, {5, 3});
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "checksum", [&] {
      read(Stream{}, part.span(), stored.at({288, 6}), {});
    }));
    read(Stream{}, part.span(), stored.at({1, 6}), {});
    EXPECT_TRUE(part.holds(box_of(values, 8, shape, {1, 6}, {5, 3})));
    EXPECT_NO_THROW(read(Stream{}, view.span(), stored.unchecked(), {}));
  }
}

TEST_P(Arrays, SayByWhichRouteTheyCame) {
  const MockView view(space(), ValueType::float64, {700, 800}, MockView::by_rows(2));
  const MockView transposed(space(), ValueType::float64, {700, 800}, MockView::by_columns(2));
  EXPECT_EQ(save_one(scratch_.path("u.h5"), view).route(), Route::staged);
  save_one(scratch_.path("u.npy"), view);
  const StoredArray plain = ArrayFile(scratch_.path("u.npy"))["u"];
  EXPECT_EQ(read(Stream{}, view.span(), plain, {Path::mapped}).route(), Route::mapped);
  EXPECT_EQ(read(Stream{}, transposed.span(), plain, {}).route(), Route::staged);
  EXPECT_EQ(read(transposed.span(), plain, {Path::mapped}).route(), Route::mapped);
}

TEST_P(Arrays, FitUnderTheSmallestPinnedLimit) {
  release_idle_resources();
  set_pinned_limit(min_pinned_limit);
  expect_kept("u.h5", ValueType::complex128, {700, 600}, {.threads = 4});
  EXPECT_LE(pinned_bytes(), min_pinned_limit);
  set_pinned_limit(default_pinned_limit);
}

SLUICE_ON_EVERY_BACKEND(Arrays, spaces_of);

}  // namespace
}  // namespace sluice::test
