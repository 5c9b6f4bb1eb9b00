// Kokkos's other containers, and Views of structs and of small arrays.

#include <Kokkos_Core.hpp>
#include <Kokkos_DualView.hpp>
#include <Kokkos_DynRankView.hpp>
#include <Kokkos_OffsetView.hpp>
#include <numeric>

#include <sluice/sluice.hpp>

#include "kokkos/places.hpp"
#include "support/files.hpp"

namespace sluice::test {

struct Grain {
  enum class Kind : std::int16_t { ice = 3 };

  char unsaved;
  Kokkos::Array<double, 3> position;
  Kind kind;
  float stress[2][2];  // NOLINT(modernize-avoid-c-arrays)
};

template <class Place>
class Containers : public testing::Test {
 protected:
  using Memory = typename Place::memory_space;
  template <class Data>
  using View = Kokkos::View<Data, Kokkos::LayoutLeft, Memory>;
  using Values = std::vector<int>;

  void SetUp() override { SLUICE_SKIP_WITHOUT_HDF5(); }

  template <class Any>
  static auto on_host(const Any& view) {
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  }
  /// Numbers the elements from `first` on, in memory order.
  template <class Any>
  static void number(const Any& view, int first) {
    Values values(view.size());
    std::iota(values.begin(), values.end(), first);
    Kokkos::deep_copy(Kokkos::View<int*, typename Any::memory_space>(view.data(), view.size()),
                      Kokkos::View<int*, Kokkos::HostSpace>(values.data(), values.size()));
  }
  template <class Any>
  static int last_in(const Any& view) {
    return on_host(Kokkos::View<const int*, typename Any::memory_space>(view.data(), view.size()))(
        view.size() - 1);
  }

  [[nodiscard]] ArrayFile saved() const {
    return ArrayFile(scratch_.path("run/step-0000000001.h5"));
  }
  [[nodiscard]] Values rows_of(const std::string& name) const {
    const StoredArray stored = saved()[name];
    Values values(stored.bytes() / sizeof(int));
    read({values.data(), Space::host, stored.shape()}, stored);
    return values;
  }

  Scratch scratch_;
  const typename Place::execution_space exec_{};
  Checkpoint checkpoint_{scratch_.path("run")};
};
TYPED_TEST_SUITE(Containers, Places);

TYPED_TEST(Containers, OfEachKindAreSavedAndRestored) {
  using Memory = typename TestFixture::Memory;
  using Values = typename TestFixture::Values;
  const typename TestFixture::template View<int**> plain("plain", 2, 3);
  const Kokkos::Experimental::OffsetView<int**, Kokkos::LayoutLeft, Memory> offset(plain, {-1, 5});
  const Kokkos::DynRankView<int, Kokkos::LayoutRight, Memory> dynamic("dynamic", 2, 1, 3);
  this->number(plain, 0);
  this->number(dynamic, 10);
  this->checkpoint_.add("offset", offset);
  this->checkpoint_.add("dynamic", dynamic);
  this->checkpoint_.save(this->exec_, 1);
  EXPECT_EQ(this->rows_of("offset"), (Values{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(this->rows_of("dynamic"), (Values{10, 11, 12, 13, 14, 15}));
  EXPECT_EQ(this->saved()["dynamic"].shape(), Indices(2, 1, 3));
  this->number(plain, 90);
  this->number(dynamic, 90);
  this->checkpoint_.restore(this->exec_);
  EXPECT_EQ(this->last_in(plain), 5);
  EXPECT_EQ(this->last_in(dynamic), 15);

  this->checkpoint_.add("offset", typename TestFixture::template View<const int**>(plain));
  this->checkpoint_.save(this->exec_, 1);
  EXPECT_EQ(this->rows_of("offset").back(), 5);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'offset' is a const View",
                         [&] { this->checkpoint_.restore(this->exec_); }));
}

TYPED_TEST(Containers, ADualViewGivesItsNewerSideAndIsRestoredOnBoth) {
  Kokkos::DualView<int*> dual("dual", 4);
  const Kokkos::DefaultExecutionSpace exec;
  this->checkpoint_.add("dual", dual);
  EXPECT_FALSE(this->checkpoint_.restore(exec));
  for (const bool is_on_host : {true, false}) {
    dual.sync_device();
    is_on_host ? this->number(dual.view_host(), 10) : this->number(dual.view_device(), 20);
    is_on_host ? dual.modify_host() : dual.modify_device();
    this->checkpoint_.save(exec, 1);
    EXPECT_EQ(this->rows_of("dual").back(), is_on_host ? 13 : 23);
  }
  dual.sync_host();
  this->number(dual.view_host(), 90);
  dual.modify_host();
  this->checkpoint_.restore(exec);
  EXPECT_EQ(this->last_in(dual.view_host()), 23);
  EXPECT_EQ(this->last_in(dual.view_device()), 23);
  EXPECT_FALSE(dual.need_sync_host() || dual.need_sync_device());
  dual.resize(9);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no longer holds",
                         [&] { this->checkpoint_.save(exec, 2); }));
}

TYPED_TEST(Containers, MembersAndSmallArraysHaveTheirOwnAxes) {
  typename TestFixture::template View<Grain*> grains("grains", 5);
  const auto host = Kokkos::create_mirror(Kokkos::HostSpace(), grains);
  host(4) = {'a', {1, 2, 3}, Grain::Kind::ice, {{4, 5}, {6, 7}}};
  Kokkos::deep_copy(grains, host);
  this->checkpoint_.add("position", member(grains, &Grain::position), concatenated);
  this->checkpoint_.add("kind", member(grains, &Grain::kind), concatenated);
  this->checkpoint_.add("stress", member(grains, &Grain::stress), concatenated);
  this->checkpoint_.save(this->exec_, 1);
  EXPECT_EQ(this->saved()["stress"].shape(), Indices(5, 2, 2));
  EXPECT_EQ(this->saved()["kind"].type(), ValueType::int16);
  using Rows =
      Kokkos::View<Kokkos::Array<double, 3>*, Kokkos::LayoutRight, typename TestFixture::Memory>;
  const Rows rows = load<Rows>(this->saved()["position"]);
  using Flat = Kokkos::View<double*, typename TestFixture::Memory>;
  EXPECT_EQ(this->on_host(Flat(reinterpret_cast<double*>(rows.data()), 15))(13), 2);

  host(4) = {'b', {}, {}, {}};
  Kokkos::deep_copy(grains, host);
  this->checkpoint_.restore(this->exec_);
  const Grain last = this->on_host(grains)(4);
  EXPECT_EQ(std::tuple(last.unsaved, last.position[1], last.kind, last.stress[1][0]),
            std::tuple('b', 2., Grain::Kind::ice, 6.F));
  Kokkos::resize(grains, 6);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no longer holds",
                         [&] { this->checkpoint_.save(this->exec_, 2); }));
}

TYPED_TEST(Containers, RowsThatAreAllocatedAfterAddAreNotLeftOut) {
  typename TestFixture::template View<int*> rows;
  this->checkpoint_.add("u", rows, concatenated);
  rows = decltype(rows)("rows", 0);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "with the extent 0 if it has no rows",
                         [&] { this->checkpoint_.save(this->exec_, 1); }));
  this->checkpoint_.add("u", rows, concatenated);
  this->checkpoint_.save(this->exec_, 1);
  EXPECT_EQ(this->saved()["u"].bytes(), 0);
}

TYPED_TEST(Containers, ABlockThatTheProgramHasDroppedIsRefused) {
  std::vector<typename TestFixture::template View<int*>> blocks;
  for (const int first : {20, 0, 10}) this->number(blocks.emplace_back("block", 2), first);
  this->checkpoint_.add_blocks("u", blocks, std::array{2, 0, 1});
  this->checkpoint_.save(this->exec_, 1);
  EXPECT_EQ(this->rows_of("u"), (std::vector{0, 1, 10, 11, 20, 21}));
  blocks.pop_back();
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no longer holds",
                         [&] { this->checkpoint_.save(this->exec_, 2); }));
}

}  // namespace sluice::test
