#include <sys/mman.h>

#include <Kokkos_Core.hpp>
#include <array>
#include <numeric>
#include <set>
#include <vector>

#include <sluice/sluice.hpp>

#include "kokkos/places.hpp"
#include "support/files.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

Bytes bytes_of(const std::vector<int>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int)};
}

std::vector<int> counting(std::size_t count, int first = 0) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

template <class View>
std::vector<int> values_of(const View& view) {
  const auto mirror = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  return {mirror.data(), mirror.data() + mirror.size()};
}

/// Launches `to(i) = from(i) + 1`, behind a bounded delay on a GPU, and does not wait for it.
template <class Exec, class View>
void slowly_add_one(const Exec& exec, const View& to, const View& from) {
  constexpr bool on_host = std::is_same_v<typename Exec::memory_space, Kokkos::HostSpace>;
  constexpr unsigned steps = on_host ? 1 : 5'000'000;
  Kokkos::parallel_for(
      "delay", Kokkos::RangePolicy<Exec>(exec, 0, 1), KOKKOS_LAMBDA(int) {
        unsigned state = 1;
        for (unsigned i = 0; i < steps; ++i) state = (state ^ (state >> 7)) * 747796405U + 1;
        to(0) = static_cast<int>(state);
      });
  Kokkos::parallel_for(
      "add one", Kokkos::RangePolicy<Exec>(exec, 0, to.size()),
      KOKKOS_LAMBDA(std::size_t i) { to(i) = from(i) + 1; });
}

template <class Place>
class Views : public testing::Test {
 protected:
  using Memory = typename Place::memory_space;
  using Vector = Kokkos::View<int*, Memory>;
  static constexpr std::size_t count = 300'000;

  typename Place::execution_space exec_;
  Scratch scratch_;
  const Storage storage_{scratch_.file(bytes_of(counting(count + 100))), Mode::update};
};

TYPED_TEST_SUITE(Views, Places);

TYPED_TEST(Views, AreFilledRowByRowFromOffsetsInTheirOwnSpace) {
  using Memory = typename TestFixture::Memory;
  const Kokkos::View<int**, Kokkos::LayoutRight, Memory> rows("rows", 3, 2);
  const Kokkos::View<std::int64_t*, Memory> offsets("offsets", 3);
  const auto set_offsets = [&](std::array<std::int64_t, 3> values) {
    Kokkos::deep_copy(offsets, Kokkos::View<std::int64_t*, Kokkos::HostSpace>(values.data(), 3));
  };
  set_offsets({400, 0, 40});
  EXPECT_EQ(read_batch(this->exec_, rows, this->storage_, offsets).bytes(), 24);
  EXPECT_EQ(values_of(rows), (std::vector{100, 101, 0, 1, 10, 11}));
  set_offsets({0, -8, 0});
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "overflows",
                         [&] { read_batch(this->exec_, rows, this->storage_, offsets); }));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "one row for each of the 2 offsets", [&] {
    read_batch(this->exec_, rows, this->storage_, Kokkos::subview(offsets, std::make_pair(0, 2)));
  }));
}

TYPED_TEST(Views, AreReadAndWrittenByEveryOverload) {
  const typename TestFixture::Vector view("view", this->count);
  EXPECT_EQ(read(view, this->storage_).bytes(), this->count * sizeof(int));
  EXPECT_EQ(values_of(view), counting(this->count));
  read(this->exec_, view, this->storage_, sizeof(int));
  EXPECT_EQ(values_of(view), counting(this->count, 1));
  read_async(this->exec_, view, this->storage_, 2 * sizeof(int), {.path = Path::staged}).wait();
  EXPECT_EQ(values_of(view), counting(this->count, 2));

  const typename TestFixture::Vector::const_type constant = view;
  const Storage out(this->scratch_.path("out"), Mode::replace);
  const Bytes one = bytes_of(counting(this->count, 2));
  write(out, constant);
  write(this->exec_, out, constant, one.size());
  write_async(this->exec_, out, constant, 2 * one.size()).wait();
  out.commit();
  EXPECT_TRUE(same_bytes(contents_of(out.name()), one + one + one));
}

TYPED_TEST(Views, AWriteWaitsForTheKernelThatFillsTheView) {
  const typename TestFixture::Vector from("from", this->count);
  const typename TestFixture::Vector view("view", this->count);
  const Storage out(this->scratch_.path("out"), Mode::create);
  const std::vector<std::function<void()>> writes{
      [&] { write(out, view); }, [&] { write(this->exec_, out, view); },
      [&] { write_async(this->exec_, out, view).wait(); }};
  int round = 0;
  for (const auto& ordered_write : writes) {
    Kokkos::deep_copy(from, ++round);
    slowly_add_one(this->exec_, view, from);
    ordered_write();
    EXPECT_TRUE(
        same_bytes(contents_of(out.name()), bytes_of(std::vector<int>(this->count, round + 1))));
  }
}

TYPED_TEST(Views, AReadWaitsForTheKernelThatStillUsesTheView) {
  const typename TestFixture::Vector view("view", this->count);
  const typename TestFixture::Vector seen("seen", this->count);
  const std::vector<std::function<void()>> reads{
      [&] { read(view, this->storage_); }, [&] { read(this->exec_, view, this->storage_); },
      [&] { read_async(this->exec_, view, this->storage_).wait(); }};
  for (const auto& ordered_read : reads) {
    Kokkos::deep_copy(view, 7);
    slowly_add_one(this->exec_, seen, view);
    ordered_read();
    EXPECT_EQ(values_of(seen), std::vector<int>(this->count, 8));
    EXPECT_EQ(values_of(view), counting(this->count));
  }
}

TYPED_TEST(Views, ARequestOwnsItsViewUntilItIsWaitedFor) {
  const typename TestFixture::Vector view("view", this->count);
  Request request = read_async(this->exec_, view, this->storage_);
  EXPECT_EQ(view.use_count(), 2);
  request.wait();
  EXPECT_EQ(view.use_count(), 1);
}

TYPED_TEST(Views, BytesTravelInMemoryOrder) {
  using Memory = typename TestFixture::Memory;
  const Kokkos::View<int**, Kokkos::LayoutLeft, Memory> left("left", 2, 3);
  const Kokkos::View<int**, Kokkos::LayoutRight, Memory> right("right", 2, 3);
  read(left, this->storage_);
  read(right, this->storage_);
  EXPECT_EQ(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), left)(1, 0), 1);
  EXPECT_EQ(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), right)(1, 0), 3);

  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'right' is strided",
                         [&] { span_of(Kokkos::subview(right, Kokkos::ALL, 1)); }));
  read(Kokkos::subview(right, 1, Kokkos::ALL), this->storage_, 10 * sizeof(int));
  EXPECT_EQ(values_of(right), (std::vector{0, 1, 2, 10, 11, 12}));
}

TEST(ViewShapes, ArePackedExactlyIfEveryPlaceHasOneValue) {
  std::array<int, 1> memory{};
  // Each digit of the number is one extent or one stride.
  for (int number = 0; number < 3 * 3 * 3 * 10 * 10 * 10; ++number) {
    const std::array extents{1 + number % 3, 1 + number / 3 % 3, 1 + number / 9 % 3};
    const std::array strides{number / 27 % 10, number / 270 % 10, number / 2700};
    std::set<int> places;
    const int count = extents[0] * extents[1] * extents[2];
    for (int i = 0; i < count; ++i) {
      places.insert(i % extents[0] * strides[0] + i / extents[0] % extents[1] * strides[1] +
                    i / extents[0] / extents[1] * strides[2]);
    }
    const Kokkos::View<int***, Kokkos::LayoutStride, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>
        view(memory.data(), Kokkos::LayoutStride(extents[0], strides[0], extents[1], strides[1],
                                                 extents[2], strides[2]));
    const bool is_packed = std::ssize(places) == count && *places.rbegin() == count - 1;
    ASSERT_EQ(detail::is_packed(view), is_packed) << number;
  }
}

TEST(ViewShapes, MayHaveMoreValuesThan32BitsCount) {
  // The memory is never accessed.
  char& memory = *static_cast<char*>(mmap(nullptr, std::size_t{3} << 32, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  using Shape = char[65536][65536][3];  // NOLINT(modernize-avoid-c-arrays)
  const Kokkos::View<Shape, Kokkos::HostSpace, Kokkos::MemoryUnmanaged> fixed(&memory);
  const Kokkos::View<char***, Kokkos::LayoutLeft, Kokkos::HostSpace, Kokkos::MemoryUnmanaged> left(
      &memory, 65536, 65536, 3);
  EXPECT_EQ(span_of(fixed).size(), std::size_t{3} << 32);
  EXPECT_EQ(span_of(left).size(), std::size_t{3} << 32);
  EXPECT_EQ(span_of(Kokkos::subview(left, Kokkos::ALL, Kokkos::ALL, 1)).size(),
            std::size_t{1} << 32);
  EXPECT_THROW(span_of(Kokkos::subview(left, std::pair(0, 9), Kokkos::ALL, Kokkos::ALL)), Error);
  munmap(&memory, std::size_t{3} << 32);
}

TEST(ViewRegistrations, KeepTheirView) {
  const Scratch scratch;
  const Storage storage(scratch.file("x"));
  if (const auto reason = storage.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  const Kokkos::View<int*, Kokkos::HostSpace> view("registered", 1000);
  {
    const Registration by_view(storage, view);
    const Registration by_span(storage, span_of(view));
    EXPECT_EQ(view.use_count(), 3);
  }
  EXPECT_EQ(view.use_count(), 1);
}

TEST(ViewSpans, OwnNothingAndHaveOneTypeForAllViews) {
  const Kokkos::View<int*, Kokkos::HostSpace> ints("ints", 2);
  const Kokkos::View<char**, Kokkos::HostSpace> chars("chars", 3, 1);
  auto span = span_of(ints);
  EXPECT_EQ(ints.use_count(), 1);
  span = span_of(chars);
  EXPECT_EQ(span.size(), 3);
  span = {ints.data(), 4, Space::host};
  EXPECT_EQ(span.size(), 4);
  span = Span(chars.data(), 1, Space::host);
  EXPECT_EQ(span.size(), 1);
}

TEST(ViewRequests, KeepTheBufferUnderAnUnmanagedView) {
  constexpr std::size_t mib = 1 << 20;
  const Scratch scratch;
  const Storage storage(scratch.file(Bytes(mib, 'x')));
  std::optional<Buffer> buffer(std::in_place, Space::host, mib);
  const ConstSpan memory = *buffer;
  const Kokkos::View<char*, Kokkos::HostSpace, Kokkos::MemoryUnmanaged> view(
      reinterpret_cast<char*>(buffer->data()), mib);
  Request request = read_async(Kokkos::DefaultHostExecutionSpace(), view, storage);
  buffer.reset();
  EXPECT_NE(detail::buffer_around(memory), nullptr);
  request.wait();
}

TYPED_TEST(Views, ScalarAndEmptyViewsWork) {
  const Kokkos::View<int, typename TestFixture::Memory> scalar("scalar");
  read(scalar, this->storage_, 5 * sizeof(int));
  EXPECT_EQ(values_of(scalar), std::vector{5});
  EXPECT_EQ(read(typename TestFixture::Vector(), this->storage_).bytes(), 0);
}

TYPED_TEST(Views, TheNextKernelRunsAfterAFailedRuntimeCallAndAfterOverlappingRegistrations) {
  using Memory = typename TestFixture::Memory;
  const typename TestFixture::Vector view("view", this->count);
  const auto expect_kernel_runs = [&] {
    read(view, this->storage_);
    const typename TestFixture::Vector sum("sum", this->count);
    slowly_add_one(this->exec_, sum, view);
    EXPECT_EQ(values_of(sum), counting(this->count, 1));
  };
  constexpr std::size_t too_much = std::size_t{1} << 50;
  EXPECT_TRUE(fails_with(ErrorKind::out_of_memory, "",
                         [] { const Buffer buffer(space_v<Memory>, too_much); }));
  expect_kernel_runs();
  {
    const Registration whole(this->storage_, space_v<Memory>);
    const Registration part(this->storage_, space_v<Memory>, 5000, 100'000);
    expect_kernel_runs();
  }
  expect_kernel_runs();
}

TYPED_TEST(Views, AnAlignedViewWhoseSizeOverflowsIsRefused) {
  EXPECT_TRUE(fails_with(ErrorKind::out_of_memory, "values of 8 bytes", [] {
    aligned_view<double, typename TestFixture::Memory>("huge", std::size_t{1} << 61);
  }));
}

struct Triple {
  double x, y, z;
};

TYPED_TEST(Views, AnAlignedViewIsNeverBounced) {
  using Memory = typename TestFixture::Memory;
  const auto triples = aligned_view<Triple, Memory>("triples", 10);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(triples.data()) % buffer_alignment, 0);
  const auto view = aligned_view<int, Memory>(this->exec_, "view", 8192);
  EXPECT_EQ(view.size(), 8192);
  const bool direct = !this->storage_.why_unavailable(Path::direct, space_v<Memory>);
  EXPECT_EQ(
      read(view, this->storage_, 0, {direct ? Path::direct : Path::automatic}).bounced_bytes(), 0);
  EXPECT_EQ(values_of(view), counting(8192));
}

}  // namespace sluice::test
