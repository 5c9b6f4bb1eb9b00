// Tests the View overloads of the array calls.

#include <Kokkos_Core.hpp>

#include <sluice/sluice.hpp>

#include "kokkos/places.hpp"
#include "support/files.hpp"

namespace sluice::test {

template <class Place>
class ArrayViews : public testing::Test {
 protected:
  template <class Data, class Layout = Kokkos::LayoutRight>
  using View = Kokkos::View<Data, Layout, typename Place::memory_space>;
  using Left = View<int***, Kokkos::LayoutLeft>;
  using Right = View<int***>;

  void SetUp() override { SLUICE_SKIP_WITHOUT_HDF5(); }

  /// Returns a View whose element (i, j, k) is 100 i + 10 j + k.
  static Left numbered() {
    Left view("u", 7, 8, 9);
    const auto host = Kokkos::create_mirror_view(Kokkos::HostSpace(), view);
    for (int n = 0; n < 7 * 8 * 9; ++n)
      host(n / 72, n / 9 % 8, n % 9) = 100 * (n / 72) + 10 * (n / 9 % 8) + n % 9;
    Kokkos::deep_copy(view, host);
    return view;
  }

  template <class Any>
  static auto on_host(const Any& view) {
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  }

  template <class Any>
  static void expect_numbered(const Any& view, int first) {
    const auto host = on_host(view);
    const int rows = view.extent_int(1);
    const int columns = view.extent_int(2);
    for (int n = 0; n < static_cast<int>(view.size()); ++n) {
      const int i = n / columns / rows;
      const int j = n / columns % rows;
      ASSERT_EQ(host(i, j, n % columns), first + 100 * i + 10 * j + n % columns);
    }
  }

  Scratch scratch_;
  const typename Place::execution_space exec_{};
};
TYPED_TEST_SUITE(ArrayViews, Places);

TYPED_TEST(ArrayViews, KeepTheirIndicesThroughEveryFormatAndCall) {
  using Left = typename TestFixture::Left;
  using Right = typename TestFixture::Right;
  const auto inner = std::make_pair(1, 6);
  const auto interior = Kokkos::subview(this->numbered(), inner, inner, inner);
  for (const char* name : {"u.h5", "u.npy", "u.safetensors"}) {
    const std::string file = this->scratch_.path(name);
    save(this->exec_, file, interior);
    const StoredArray stored = ArrayFile(file)["u"];
    EXPECT_EQ(stored.shape(), Indices(5, 5, 5));
    this->expect_numbered(load<Right>(file), 111);
    this->expect_numbered(load<Left>(this->exec_, stored.at({1, 0, 2})), 213);
    const std::size_t two = 2;
    const Left part("part", 2, 3, 2);
    read(part, stored.at({two, 1, 0}));
    this->expect_numbered(part, 321);
    read_async(this->exec_, part, stored.at({0, 0, 0})).wait();
    this->expect_numbered(part, 111);
    const Left whole("whole", 5, 5, 5);
    const Request request = enqueue_read(this->exec_, whole, stored);
    this->exec_.fence();
    this->expect_numbered(whole, 111);
  }
}

TYPED_TEST(ArrayViews, OfAnyRankAndTypeShareAFileAndOutliveTheirHandles) {
  using Scalar = typename TestFixture::template View<Kokkos::complex<double>>;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): that is how Kokkos fixes an extent
  using Short = typename TestFixture::template View<Bits<ValueType::bfloat16>* [3]>;
  const std::string file = this->scratch_.path("state.h5");
  std::optional<Request> request;
  {
    const Scalar scalar("scalar");
    Kokkos::deep_copy(scalar, Kokkos::complex<double>(1, -2));
    ArrayWriter writer(file);
    writer.add("scalar", typename Scalar::const_type(scalar));
    writer.add("short", Short("short", 0));
    writer.add("wide", typename TestFixture::template View<Bits<ValueType::bfloat16>**>("w", 2, 4));
    writer.add("u", this->numbered());
    writer.set("time", 0.25);
    (void)request.emplace(writer.commit_async(this->exec_));
  }
  EXPECT_EQ(request->wait().bytes(), 16 + 16 + 7 * 8 * 9 * 4);
  const ArrayFile in(file);
  EXPECT_EQ(this->on_host(load<Scalar>(in["scalar"]))(), Kokkos::complex<double>(1, -2));
  EXPECT_EQ(in["short"].type(), ValueType::bfloat16);
  EXPECT_EQ(load<Short>(in["short"]).extent(0), 0);
  EXPECT_EQ(in.get<double>("time"), 0.25);
  this->expect_numbered(load<typename TestFixture::Right>(in["u"]), 0);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "(2, 4), but the View has (2, 3)",
                         [&] { (void)load<Short>(in["wide"]); }));
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "name the array", [&] { (void)load<Scalar>(file); }));
}

TYPED_TEST(ArrayViews, ComeBackFromACheckpointInAnotherLayout) {
  const std::string folder = this->scratch_.path("deep/run/");
  {
    Checkpoint checkpoint(folder, {.snapshot = Snapshot::device});
    checkpoint.add("u", this->numbered());
    EXPECT_EQ(checkpoint.restore(this->exec_), std::nullopt);
    checkpoint.set("time", 1.5);
    checkpoint.save(this->exec_, 40);
  }
  const typename TestFixture::Right part("part", 3, 3, 3);
  Checkpoint checkpoint(folder);
  checkpoint.add("u", part, {.shape = {7, 8, 9}, .start = {4, 0, 1}});
  EXPECT_EQ(checkpoint.restore(this->exec_), 40);
  EXPECT_EQ(checkpoint.get<double>("time"), 1.5);
  this->expect_numbered(part, 401);
}

TYPED_TEST(ArrayViews, ThatTheProgramHasLetGoOfAreRefusedByEveryCheckpoint) {
  auto u = this->numbered();
  Checkpoint first(this->scratch_.path("first"));
  Checkpoint second(this->scratch_.path("second"));
  const auto add_all = [&] {
    for (Checkpoint* one : {&first, &second}) {
      one->add("u", u);
      one->add("plane", Kokkos::subview(u, 0, Kokkos::ALL, Kokkos::ALL));
    }
  };
  add_all();
  first.save(this->exec_, 1);
  Kokkos::resize(u, 7, 8, 10);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument,
                         "no longer holds the View that it added as 'plane'",
                         [&] { second.save(this->exec_, 1); }));
  first.add("u", u);
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "as 'plane'", [&] { first.restore(this->exec_); }));
  add_all();
  first.save(this->exec_, 2);
  EXPECT_EQ(ArrayFile(this->scratch_.path("first/step-0000000002.h5"))["u"].shape().back(), 10);
  typename TestFixture::Left later;
  first.add("later", later);
  later = this->numbered();
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "as 'later'", [&] { first.save(this->exec_, 3); }));
  first.remove("later");
  first.save(this->exec_, 3);
}

TYPED_TEST(ArrayViews, MayBeHandedOverSwappedOrUnmanaged) {
  auto current = this->numbered();
  typename TestFixture::Left next("next", 7, 8, 9);
  Checkpoint checkpoint(this->scratch_.path("run"));
  const auto memory = this->numbered();
  checkpoint.add("unmanaged", typename TestFixture::Left(memory.data(), 7, 8, 9));
  {
    auto constant = this->numbered();
    checkpoint.add("constant", std::move(constant));
  }
  const auto inner = std::pair(0, 2);
  checkpoint.add("part", Kokkos::subview(this->numbered(), inner, inner, inner));
  checkpoint.add(std::string("box"), Kokkos::subview(this->numbered(), inner, inner, inner),
                 {{2, 2, 2}, {0, 0, 0}});
  checkpoint.add("current", next);
  checkpoint.add("next", current);
  checkpoint.add("current", current);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'current' and 'next' are the same memory",
                         [&] { checkpoint.save(this->exec_, 1); }));
  checkpoint.add("next", next);
  checkpoint.save(this->exec_, 1);
  const ArrayFile file(this->scratch_.path("run/step-0000000001.h5"));
  for (const char* name : {"unmanaged", "constant", "part", "box", "current"})
    this->expect_numbered(load<typename TestFixture::Right>(file[name]), 0);
}

TYPED_TEST(ArrayViews, ThatServeAsScratchCannotHaveTwoNames) {
  const auto scratch = this->numbered();
  ArrayWriter writer(this->scratch_.path("u.h5"));
  writer.add("u", scratch);
  writer.add("plane", Kokkos::subview(scratch, Kokkos::ALL, Kokkos::ALL, 0));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'u' and 'v' are the same memory", [&] {
    writer.add("v", Kokkos::subview(scratch, Kokkos::ALL, Kokkos::ALL, std::pair(0, 4)));
  }));
  writer.commit();
  EXPECT_EQ(ArrayFile(this->scratch_.path("u.h5")).arrays().size(), 2);
}

}  // namespace sluice::test
