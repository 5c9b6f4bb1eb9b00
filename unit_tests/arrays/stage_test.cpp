// Tests the stages in isolation: kernel code against host code, and host code against plain C++.

#include <cmath>
#include <cstring>

#include "arrays/mock_view.hpp"
#include "base/fail.hpp"
#include "codecs/conversions.hpp"
#include "codecs/device_stages.hpp"
#include "memory/copy_stream.hpp"
#include "support/rng.hpp"

namespace sluice::test {
namespace {

using detail::StageWork;
using detail::StridedLayout;
using detail::ValueStages;

class Kernels : public IoConfigTest {
 protected:
  /// `work` receives the address of a copy of `memory`. The result must equal the host's in every
  /// byte.
  static void expect_same_as_host(const Bytes& memory,
                                  const std::function<StageWork(std::byte*)>& work) {
    const Buffer on_device = buffer_with(space(), memory);
    const Buffer on_host = buffer_with(Space::host, memory);
    const detail::Device device = detail::Device::owning(on_device);
    const detail::DeviceScope scope(device);
    const auto stages = detail::DeviceStages::of(device);
    ASSERT_TRUE(stages) << "this GPU has no kernels";
    detail::CopyStream stream(device);
    stages->launch(work(on_device.data()), stream.enqueueing());
    stream.finish();
    run_on_host(work(on_host.data()));
    ASSERT_TRUE(same_bytes(download(on_device), download(on_host)));
  }

  /// Returns a layout with a random axis order and gaps. Some gaps are an odd number of bytes.
  StridedLayout any_layout(const Counts& extents, std::size_t element) {
    Counts order = MockView::by_rows(extents.size());
    if (rng_.one_in(2)) std::ranges::shuffle(order, std::mt19937_64(rng_.any()));
    Counts strides(extents.size());
    std::uint64_t stride = element * (rng_.one_in(5) ? 3 : 1);
    for (const std::uint64_t axis : order) {
      strides[axis] = stride;
      stride = stride * extents[axis] + (rng_.one_in(2) ? 0 : rng_.one_in(8) ? 1 : element);
    }
    StridedLayout layout{element};
    for (std::size_t axis = 0; axis < extents.size(); ++axis)
      layout.add_axis(extents[axis], strides[axis]);
    return layout;
  }

  std::optional<detail::kernels::Conversion> any_conversion(ValueType from, ValueType to) try {
    ValueStages stages{from, to, rng_.one_in(4)};
    if (rng_.one_in(3)) stages.kept_bits = rng_.below(25);
    if (rng_.one_in(5)) stages.packing = {0.37, -11.25, 3, std::nan(""), rng_.one_in(2)};
    return stages.conversion([] { return ""; });
  } catch (const Error&) {
    return std::nullopt;
  }

  Rng rng_{28};
};

TEST_P(Kernels, CopyAndConvertAsTheHostDoes) {
  for (std::uint64_t round = 0; round < soak_operations() / 6; ++round) {
    Counts extents(rng_.below(9));
    std::uint64_t room = 3000;
    for (std::uint64_t& extent : extents)
      room /= extent = 1 + rng_.below(rng_.one_in(3) ? room : std::min(room, 5UL));
    std::ranges::shuffle(extents, std::mt19937_64(rng_.any()));
    const ValueType from_type = rng_.among(detail::all_types).type;
    ValueType to_type = rng_.one_in(4) ? from_type : rng_.among(detail::all_types).type;
    const auto conversion = any_conversion(from_type, to_type);
    if (!conversion) to_type = from_type;
    const StridedLayout from = any_layout(extents, element_bytes(from_type));
    const StridedLayout to = any_layout(extents, element_bytes(to_type));
    // Occasionally asks for more copies of one shape than fit into one launch.
    const std::size_t count = rng_.one_in(60) && from.reach() + to.reach() < 9000 ? 70 : 1;
    const std::size_t from_at = 8 * count + (rng_.one_in(4) ? rng_.below(16) : 8 * (count % 2));
    const std::size_t to_at =
        detail::round_up(from_at + from.reach(), 16) + (rng_.one_in(4) ? 3 : 0);
    const std::size_t pitch = detail::round_up(to.reach(), 16);
    Bytes memory = random_bytes(to_at + count * pitch, static_cast<unsigned>(round));
    // Random bytes are seldom small numbers, or exact halves.
    if (rng_.one_in(2))
      std::ranges::replace_if(
          memory, [&](char) { return !rng_.one_in(4); }, 0);
    memory.replace(0, 8 * count, 8 * count, '\xff');
    const Direction direction = rng_.one_in(2) ? Direction::read : Direction::write;
    SCOPED_TRACE(
        fmt::format("round {}: {} to {} ", round, to_string(from_type), to_string(to_type)) +
        testing::PrintToString(extents));
    ASSERT_NO_FATAL_FAILURE(expect_same_as_host(memory, [&](std::byte* base) {
      StageWork work{direction};
      for (std::size_t copy = 0; copy < count; ++copy) {
        work.copies.push_back({base + to_at + copy * pitch, to, base + from_at, from,
                               conversion ? &*conversion : nullptr,
                               reinterpret_cast<std::uint64_t*>(base) + copy});
      }
      return work;
    }));
  }
}

TEST_P(Kernels, TakeTheChecksumsThatXxHashTakes) {
  constexpr std::size_t results_bytes = 64 * kib;
  std::vector<detail::kernels::BlockRuns> all;
  for (std::uint64_t size = 1; size < 1100; ++size)
    all.push_back({nullptr, nullptr, size, size, 1, 0, 0, rng_.awkward()});
  for (std::uint64_t round = 0; round < soak_operations() / 100; ++round) {
    const std::uint64_t block = rng_.one_in(2) ? 1024 << rng_.below(9) : 500 + rng_.below(70'000);
    const std::uint64_t run = block * rng_.below(1 + 100'000 / block) + 1 + rng_.below(block);
    all.push_back({nullptr, nullptr, block, run, 1 + rng_.below(2), run + rng_.below(9), 1000,
                   rng_.below(1000)});
  }
  const std::uint64_t seed = rng_.any();
  for (std::span rest(all); !rest.empty(); rest = rest.subspan(std::min(rest.size(), 60UL))) {
    expect_same_as_host(random_bytes(mib), [&](std::byte* base) {
      std::mt19937_64 places(seed);
      StageWork work{Direction::read};
      auto* results = reinterpret_cast<std::uint64_t*>(base);
      for (detail::kernels::BlockRuns runs : rest.first(std::min(rest.size(), 60UL))) {
        runs.first = reinterpret_cast<unsigned char*>(base) + results_bytes + places() % 3 * 4 +
                     places() % 2;
        runs.checksums = std::exchange(results, results + runs.blocks());
        work.checksums.push_back(runs);
      }
      return work;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(cuda, Kernels, testing::ValuesIn(device_memory_of(Backend::cuda)),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(hip, Kernels, testing::ValuesIn(device_memory_of(Backend::hip)),
                         testing::PrintToStringParamName());

/// Returns nullopt if the value does not fit into `To`.
template <class To, class From>
std::optional<To> converted(From value, std::optional<unsigned> kept_bits = std::nullopt) {
  const auto how =
      ValueStages{ValueTypeOf<From>::value, ValueTypeOf<To>::value, false, {}, kept_bits}
          .conversion();
  To result{};
  return convert(*how, reinterpret_cast<unsigned char*>(&result),
                 reinterpret_cast<const unsigned char*>(&value))
             ? std::optional(result)
             : std::nullopt;
}

TEST(Conversions, RoundAsCastsDo) {
  Rng rng;
  for (std::uint64_t round = 0; round < 50 * soak_operations(); ++round) {
    const auto whole = static_cast<std::int64_t>(rng.one_in(2) ? rng.awkward() : rng.any());
    ASSERT_EQ(converted<float>(whole), static_cast<float>(whole)) << whole;
    ASSERT_EQ(converted<double>(whole), static_cast<double>(whole)) << whole;
    const double wide =
        std::ldexp(static_cast<double>(whole), static_cast<int>(rng.below(360)) - 230);
    const auto narrow = static_cast<float>(wide);
    ASSERT_EQ(converted<float>(wide), std::isinf(narrow) ? std::nullopt : std::optional(narrow))
        << wide;
    ASSERT_EQ(converted<double>(narrow), static_cast<double>(narrow)) << narrow;
  }
}

TEST(Conversions, TakeOnlyIntegersThatFit) {
  EXPECT_EQ(converted<std::int8_t>(-128), -128);
  EXPECT_EQ(converted<std::int8_t>(128), std::nullopt);
  EXPECT_EQ(converted<std::uint64_t>(-1), std::nullopt);
  EXPECT_EQ(converted<std::int64_t>(~std::uint64_t{0}), std::nullopt);
  EXPECT_EQ(converted<std::int64_t>(-0x1p63), std::numeric_limits<std::int64_t>::min());
  EXPECT_EQ(converted<std::int64_t>(0x1p63), std::nullopt);
  EXPECT_EQ(converted<std::uint8_t>(-0.0), 0);
  EXPECT_EQ(converted<int>(2.5), std::nullopt);
  EXPECT_EQ(converted<int>(std::nan("")), std::nullopt);
  EXPECT_EQ(converted<bool>(1.0F), true);
  EXPECT_EQ(converted<bool>(2), std::nullopt);
  EXPECT_EQ(converted<std::complex<double>>(3), std::complex<double>(3, 0));
}

TEST(Conversions, KeepBitsRoundsToEvenAndKeepsWhatIsSpecial) {
  constexpr float largest = std::numeric_limits<float>::max();
  constexpr float infinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(converted<float>(0x1.2p0F, 2), 0x1.0p0F);
  EXPECT_EQ(converted<float>(0x1.6p0F, 2), 0x1.8p0F);
  EXPECT_EQ(converted<float>(-0x1.200002p0F, 2), -0x1.4p0F);
  EXPECT_EQ(converted<float>(0x1.fp0F, 2), 2.0F);
  EXPECT_EQ(converted<float>(largest, 2), 0x1.cp127F);
  EXPECT_EQ(converted<float>(-infinity, 0), -infinity);
  const auto nan = std::bit_cast<float>(0x7f800001U);
  EXPECT_EQ(std::bit_cast<unsigned>(*converted<float>(nan, 2)), 0x7f800001U);
}

}  // namespace
}  // namespace sluice::test
