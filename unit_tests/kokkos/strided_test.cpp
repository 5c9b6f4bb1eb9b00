// Tests non-contiguous Views in every View call.

#include <Kokkos_Core.hpp>
#include <numeric>
#include <vector>

#include <sluice/sluice.hpp>

#include "kokkos/places.hpp"
#include "support/files.hpp"

namespace sluice::test {

template <class Place>
class Strided : public testing::Test {
 protected:
  using Memory = typename Place::memory_space;

  static Bytes counting(std::size_t count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 1);
    return {reinterpret_cast<const char*>(values.data()), count * sizeof(int)};
  }

  template <class View>
  static auto on_host(const View& view) {
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  }

  /// The interior must be stored like a contiguous View of the same extents and the parent's
  /// layout.
  template <class Layout>
  void expect_interior_moves() {
    const Kokkos::View<int***, Layout, Memory> whole("whole", 7, 9, 11);
    const Kokkos::View<int***, Layout, Kokkos::HostSpace> packed("packed", 5, 7, 9);
    const auto interior =
        Kokkos::subview(whole, std::make_pair(1, 6), std::make_pair(1, 8), std::make_pair(1, 10));
    read(packed, storage_);
    const std::vector<std::function<void()>> reads{
        [&] { read(interior, storage_); }, [&] { read(exec_, interior, storage_); },
        [&] { read_async(exec_, interior, storage_).wait(); },
        [&] { enqueue_read(exec_, interior, storage_).wait(); }};
    for (const auto& read_interior : reads) {
      Kokkos::deep_copy(whole, -1);
      read_interior();
      const auto found = on_host(whole);
      for (int element = 0; element < 7 * 9 * 11; ++element) {
        const int i = element % 7;
        const int j = element / 7 % 9;
        const int k = element / 63;
        const bool is_ghost = i % 6 == 0 || j % 8 == 0 || k % 10 == 0;
        ASSERT_EQ(found(i, j, k), is_ghost ? -1 : packed(i - 1, j - 1, k - 1));
      }
    }
    const Storage out(scratch_.path("out"), Mode::replace);
    const Bytes one = counting(packed.size());
    write(out, interior);
    write(exec_, out, interior, one.size());
    write_async(exec_, out, interior, 2 * one.size()).wait();
    enqueue_write(exec_, out, interior, 3 * one.size()).wait();
    out.commit();
    EXPECT_TRUE(same_bytes(contents_of(out.name()), one + one + one + one));
  }

  typename Place::execution_space exec_;
  Scratch scratch_;
  const Storage storage_{scratch_.file(counting(5000))};
};

TYPED_TEST_SUITE(Strided, Places);

TYPED_TEST(Strided, AnInteriorIsStoredPackedInEitherLayout) {
  this->template expect_interior_moves<Kokkos::LayoutLeft>();
  this->template expect_interior_moves<Kokkos::LayoutRight>();
}

TYPED_TEST(Strided, PaddingIsNotStored) {
  const Kokkos::View<int**, Kokkos::LayoutRight, typename TestFixture::Memory> padded(
      Kokkos::view_alloc("padded", Kokkos::AllowPadding), 3, 1001);
  EXPECT_EQ(read(padded, this->storage_).bytes(), 3 * 1001 * sizeof(int));
  int last = 0;
  Kokkos::deep_copy(last, Kokkos::subview(padded, 2, 1000));
  EXPECT_EQ(last, 3003);
}

TYPED_TEST(Strided, ABatchFillsRowsOfAnyLayoutFromStridedOffsets) {
  using Memory = typename TestFixture::Memory;
  const Kokkos::View<int**, Kokkos::LayoutLeft, Memory> rows("rows", 3, 2);
  const Kokkos::View<std::int64_t**, Kokkos::LayoutRight, Memory> table("table", 3, 2);
  const auto filled = Kokkos::create_mirror_view(table);
  filled(0, 1) = 400;
  filled(2, 1) = 40;
  Kokkos::deep_copy(table, filled);
  read_batch(this->exec_, rows, this->storage_, Kokkos::subview(table, Kokkos::ALL, 1));
  const auto found = this->on_host(rows);
  EXPECT_EQ((std::vector<int>(found.data(), found.data() + 6)),
            (std::vector{101, 1, 11, 102, 2, 12}));
}

TYPED_TEST(Strided, ARegistrationAndAKernelReaderTakeAllThatAViewSpans) {
  const Kokkos::View<int**, Kokkos::LayoutRight, typename TestFixture::Memory> whole("whole", 4,
                                                                                     10);
  const auto part = Kokkos::subview(whole, Kokkos::ALL, std::make_pair(2, 5));
  EXPECT_EQ(detail::hull_of(part).size(), 33 * sizeof(int));
  const Storage emulated("emulated:" + this->storage_.name());
  KernelReader(this->exec_, emulated, part, {.rings = 1}).finish();
  if (emulated.why_unavailable(Path::direct, space_v<typename TestFixture::Memory>)) return;
  const Registration held(emulated, part);
  EXPECT_EQ(read(part, emulated, 0, {Path::direct}).bytes(), 12 * sizeof(int));
  EXPECT_EQ(this->on_host(whole)(3, 4), 12);
}

TYPED_TEST(Strided, AViewWhoseValuesAliasIsRefused) {
  using Memory = typename TestFixture::Memory;
  const Kokkos::View<int*, Memory> memory("memory", 10);
  const Kokkos::View<int**, Kokkos::LayoutStride, Memory, Kokkos::MemoryUnmanaged> sliding(
      memory.data(), Kokkos::LayoutStride(3, 2, 4, 1));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "values at one place",
                         [&] { read(sliding, this->storage_); }));
  EXPECT_EQ(this->on_host(memory)(0), 0);
}

}  // namespace sluice::test
