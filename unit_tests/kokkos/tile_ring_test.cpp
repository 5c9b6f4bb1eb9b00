#include <unistd.h>

#include <Kokkos_Core.hpp>
#include <numeric>

#include <sluice/sluice.hpp>

#include "kokkos/places.hpp"
#include "support/files.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

/// Copies a tile to its place in `whole` after a bounded delay, so that an early refill would show.
template <class Exec, class Whole, class Tile>
void slowly_collect(const Exec& exec, const Whole& whole, const Tile& tile, std::uint64_t first) {
  Kokkos::parallel_for(
      "delay", Kokkos::RangePolicy<Exec>(exec, 0, 1), KOKKOS_LAMBDA(int) {
        for (detail::SpinWait spin(2'000'000); spin.pause();) {
        }
      });
  Kokkos::parallel_for(
      "collect", Kokkos::RangePolicy<Exec>(exec, 0, tile.size()),
      KOKKOS_LAMBDA(std::size_t i) { whole(first + i) = tile(i); });
}

template <class Place>
class Tiles : public testing::Test {
 protected:
  using Memory = typename Place::memory_space;
  using Ring = TileRing<int, Memory>;
  static constexpr std::size_t count = 10'500;

  Bytes collected() const {
    const auto mirror = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), whole_);
    return {reinterpret_cast<const char*>(mirror.data()), count * sizeof(int)};
  }

  typename Place::execution_space exec_;
  Scratch scratch_;
  const Bytes stored_ = random_bytes(count * sizeof(int) + 3);
  const Storage storage_{scratch_.file(stored_)};
  const Kokkos::View<int*, Memory> whole_{"whole", count};
};

TYPED_TEST_SUITE(Tiles, Places);

TYPED_TEST(Tiles, ArriveInOrderAndTheLastWithItsTrueLength) {
  for (const unsigned tiles : {1, 2, 3, 20}) {
    Kokkos::deep_copy(this->whole_, 0);
    std::vector<std::size_t> lengths;
    const Receipt receipt = typename TestFixture::Ring(this->exec_, 1000, tiles)
                                .stream(this->exec_, this->storage_, 3, this->count,
                                        [&](const auto& tile, std::uint64_t first) {
                                          EXPECT_EQ(first, 1000 * lengths.size());
                                          lengths.push_back(tile.size());
                                          slowly_collect(this->exec_, this->whole_, tile, first);
                                        });
    std::vector<std::size_t> expected(10, 1000);
    expected.push_back(500);
    EXPECT_EQ(lengths, expected);
    EXPECT_EQ(receipt.bytes(), this->count * sizeof(int));
    EXPECT_TRUE(same_bytes(this->collected(), this->stored_.substr(3)));
  }
}

TYPED_TEST(Tiles, ServeOneStreamAtATime) {
  const typename TestFixture::Ring ring(4000);
  const auto copy = ring;  // NOLINT(performance-unnecessary-copy-initialization)
  const auto ignore = [](auto, std::uint64_t) {};
  int refused = 0;
  ring.stream(this->exec_, this->storage_, 0, TestFixture::count, [&](auto, std::uint64_t) {
    for (const auto* inner : {&ring, &copy}) {
      refused +=
          static_cast<bool>(fails_with(ErrorKind::invalid_argument, "streaming already", [&] {
            inner->stream(this->exec_, this->storage_, 0, 1, ignore);
          }));
    }
  });
  EXPECT_EQ(refused, 6);
  EXPECT_THROW(ring.stream(this->exec_, this->storage_, 0, 1 << 20, ignore), Error);
  EXPECT_EQ(copy.stream(this->exec_, this->storage_, 0, 1, ignore).bytes(), sizeof(int));
}

TYPED_TEST(Tiles, OfABadRangeAreNeverConsumed) {
  const typename TestFixture::Ring ring(1000);
  const auto never = [](const auto&, std::uint64_t) { ADD_FAILURE() << "a tile was consumed"; };
  EXPECT_EQ(ring.stream(this->exec_, this->storage_, 0, 0, never).bytes(), 0);
  for (const std::uint64_t count : {this->count + 1, std::uint64_t{1} << 62})
    EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "holds only",
                           [&] { ring.stream(this->exec_, this->storage_, 0, count, never); }));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no whole number",
                         [&] { ring.stream(this->exec_, this->storage_, never); }));
  for (const auto& shape : {std::pair{0U, 1U}, {1U, 0U}, {1U, max_depth + 1}}) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "1 to 4096 tiles", [&] {
      const typename TestFixture::Ring none(shape.first, shape.second);
    }));
  }
}

TYPED_TEST(Tiles, EndWithTheFirstFailureOnceAllHasDrained) {
  const typename TestFixture::Ring ring(1000);
  std::vector<typename TestFixture::Ring::Tile> seen;
  const auto stream = [&](const std::function<void()>& at_third_tile) {
    seen.clear();
    ring.stream(this->exec_, this->storage_, 0, this->count,
                [&](const auto& tile, std::uint64_t first) {
                  seen.push_back(tile);
                  slowly_collect(this->exec_, this->whole_, tile, first);
                  if (seen.size() == 3) at_third_tile();
                });
  };
  EXPECT_THROW(stream([] { throw std::domain_error("the consumer's own"); }), std::domain_error);
  // The fifth tile was being read into the second tile's View, and must have arrived by now.
  const auto refilled = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), seen.at(1));
  EXPECT_TRUE(same_bytes({reinterpret_cast<const char*>(refilled.data()), 4000},
                         this->stored_.substr(16000, 4000)));

  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "at offset 24000", [&] {
    stream([&] { ASSERT_EQ(truncate(this->storage_.name().c_str(), 25000), 0); });
  }));
  EXPECT_EQ(seen.size(), 6);
  EXPECT_TRUE(same_bytes(this->collected().substr(0, 24000), this->stored_.substr(0, 24000)));
}

}  // namespace sluice::test
