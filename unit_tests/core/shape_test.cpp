// Strided memory, on every path and space. The tests make the same calls as the View API, since a
// host-only Kokkos has no View of GPU memory.

#include <algorithm>
#include <numeric>
#include <set>

#include "support/rng.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

/// Strides are in elements.
struct Shape {
  std::size_t value_size;
  unsigned rank;
  std::array<std::size_t, max_rank> extents{};
  std::array<std::size_t, max_rank> strides{};
};

/// Returns the position of each element in memory, in storage order.
std::vector<std::size_t> places_of(const Shape& shape) {
  std::vector<unsigned> axes(shape.rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(),
                           [&](unsigned axis) { return shape.strides[axis]; });
  std::vector<std::size_t> places{0};
  for (const unsigned axis : axes) {
    std::vector<std::size_t> finer;
    for (const std::size_t place : places) {
      for (std::size_t i = 0; i < shape.extents[axis]; ++i)
        finer.push_back(place + i * shape.strides[axis] * shape.value_size);
    }
    places = std::move(finer);
  }
  return places;
}

Receipt move(Direction direction, const Buffer& buffer, const Shape& shape, const Storage& storage,
             std::uint64_t offset, const Options& options = {}) {
  const ConstSpan values(buffer.data(), places_of(shape).size() * shape.value_size, buffer.space());
  detail::StridedLayout layout{shape.value_size};
  for (unsigned axis = 0; axis < shape.rank; ++axis)
    layout.add_axis(shape.extents[axis], shape.strides[axis] * shape.value_size);
  return detail::move_now(nullptr, direction, {values, layout}, storage, offset, options);
}

class Shaped : public IoConfigTest {
 protected:
  Receipt expect_moved(const Shape& shape, std::size_t offset, const Options& tuned) {
    const std::vector<std::size_t> places = places_of(shape);
    const std::size_t size = shape.value_size;
    Bytes stored = random_bytes(offset + places.size() * size + 100, ++seed_);
    Bytes memory = random_bytes(std::ranges::max(places) + size + 100, ++seed_);
    const Storage storage = open(scratch_.file(stored), Mode::update);
    const Buffer buffer = buffer_with(space(), memory);
    const Receipt receipt = move(Direction::read, buffer, shape, storage, offset, tuned);
    for (std::size_t i = 0; i < places.size(); ++i)
      memory.replace(places[i], size, stored, offset + i * size, size);
    EXPECT_TRUE(same_bytes(download(buffer), memory));
    EXPECT_EQ(receipt.bytes(), places.size() * size);
    if (path() == Path::mapped) return receipt;

    memory = random_bytes(memory.size(), ++seed_);
    upload(buffer, memory);
    move(Direction::write, buffer, shape, storage, offset, tuned);
    for (std::size_t i = 0; i < places.size(); ++i)
      stored.replace(offset + i * size, size, memory, places[i], size);
    EXPECT_TRUE(same_bytes(contents_of(data_file()), stored));
    return receipt;
  }

  unsigned seed_ = 0;
};

TEST_P(Shaped, AnInteriorMovesWithoutItsGhostCells) {
  const Shape interior{8, 3, {12, 14, 100}, {18 * 104, 104, 1}};
  expect_moved(interior, 0, options());
  expect_moved(interior, 4097, options(20 * kib, 3, 2));
}

TEST_P(Shaped, ShortRowsMoveToo) {
  // Large enough to use the packing kernel. Pieces end within rows and within elements.
  expect_moved({8, 3, {30, 40, 9}, {44 * 13, 13, 1}}, 3, options(20 * kib + 3, 3));
  expect_moved({12, 4, {3, 5, 20, 30}, {9100, 1801, 90, 3}}, 0, options());
}

TEST_P(Shaped, RowsOfWholePagesAreNotBounced) {
  EXPECT_EQ(expect_moved({4096, 2, {9, 2}, {3, 1}}, 8192, options()).bounced_bytes(), 0);
}

TEST_P(Shaped, AnyRankAndOrderOfStridesMoves) {
  Rng rng;
  for (unsigned rank = 0; rank <= max_rank; ++rank) {
    Shape shape{rng.among(std::array{1U, 4U, 24U}), rank};
    std::vector<unsigned> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::shuffle(axes, std::mt19937_64(rng.any()));
    std::size_t stride = 1 + rng.below(2);
    for (const unsigned axis : axes) {
      shape.extents[axis] = 1 + rng.below(rank <= 3 ? 9 : 3);
      shape.strides[axis] = stride;
      stride = stride * (shape.extents[axis] + rng.below(2)) + (rng.one_in(4) ? 1 : 0);
    }
    SCOPED_TRACE(rank);
    expect_moved(shape, rng.below(5000), options(min_piece + rng.below(100), 2));
  }
}

SLUICE_ON_EVERY_BACKEND(Shaped, read_configs);

TEST(Shapes, AreRefusedExactlyIfTwoValuesShareAPlace) {
  const Scratch scratch;
  const Bytes stored = random_bytes(27);
  const Storage storage(scratch.file(stored));
  // Each digit of the number is one extent or one stride.
  for (std::size_t number = 0; number < 27 * 7 * 7 * 7; ++number) {
    const Shape shape{1,
                      3,
                      {1 + number % 3, 1 + number / 3 % 3, 1 + number / 9 % 3},
                      {number / 27 % 7, number / 189 % 7, number / 1323}};
    const std::vector<std::size_t> places = places_of(shape);
    Bytes expected(40, 'g');
    const Buffer buffer = buffer_with(Space::host, expected);
    const auto read = [&] { move(Direction::read, buffer, shape, storage, 0); };
    if (std::set(places.begin(), places.end()).size() < places.size()) {
      ASSERT_TRUE(fails_with(ErrorKind::invalid_argument, "values at one place", read)) << number;
    } else {
      read();
      for (std::size_t i = 0; i < places.size(); ++i) expected[places[i]] = stored[i];
    }
    ASSERT_TRUE(same_bytes(download(buffer), expected)) << number;
  }
}

}  // namespace
}  // namespace sluice::test
