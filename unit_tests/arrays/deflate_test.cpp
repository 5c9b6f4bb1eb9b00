// Tests the compression kernels in isolation: against zlib, against the host code, and on damaged
// input.

#include <zlib.h>

#include "arrays/fields.hpp"
#include "arrays/mock_view.hpp"
#include "codecs/device_stages.hpp"
#include "kernels/deflate_decoder.hpp"
#include "kernels/serial_team.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::test {
namespace {

using detail::Kernel;
using detail::kernels::DeflateChunk;

template <class Memory>
unsigned char* start_of(Memory& memory) {
  return reinterpret_cast<unsigned char*>(memory.data());
}

/// A chunk that the host has compressed.
struct Sample {
  explicit Sample(Rng& rng) {
    const std::size_t width = std::size_t{1} << rng.below(5);
    const std::size_t row = 1 + rng.below(rng.one_in(2) ? 12 : 700);
    const std::size_t rows = 1 + rng.below(rng.one_in(3) ? 80'000 / row / width + 1 : 12);
    const std::size_t held = rng.one_in(4) ? 1 + rng.below(row * rows) : row * rows;
    values = mixed_planes(rng, held, width, row);
    chunk = detail::deflate_chunk({1, 1, 1, 1, 1, 1, rows, row}, width, held);
    compress();
  }
  Sample(Bytes given, const DeflateChunk& shape) : values(std::move(given)), chunk(shape) {
    compress();
  }

  void compress() {
    std::vector<std::uint64_t> workspace(chunk.workspace_bytes() / 8);
    std::vector<std::uint64_t> results(chunk.blocks());
    DeflateChunk placed = chunk;
    placed.values = start_of(values);
    placed.workspace = start_of(workspace);
    placed.results = results.data();
    detail::deflate_on_host({&placed, 1});
    detail::measure(placed, results.data());
    stored.resize(placed.stream_bytes + placed.index_bytes);
    placed.stored = start_of(stored);
    detail::gather_on_host({&placed, 1});
    chunk.stream_bytes = placed.stream_bytes;
    chunk.index_bytes = placed.index_bytes;
  }

  /// The byte planes that HDF5's shuffle filter produces, including the padding.
  [[nodiscard]] Bytes planes() const {
    Bytes all(std::size_t{chunk.count} * chunk.width, '\0');
    for (std::size_t at = 0; at < values.size(); ++at)
      all[at % chunk.width * chunk.count + at / chunk.width] = values[at];
    return all;
  }

  /// Flips some bits, or moves the boundary between the stream and its index.
  void damage(Rng& rng) {
    for (std::uint64_t count = 1 + rng.below(3); count > 0; --count) {
      const std::size_t at = rng.one_in(2)   ? rng.below(stored.size())
                             : rng.one_in(2) ? rng.below(std::min<std::size_t>(stored.size(), 60))
                                             : chunk.stream_bytes + rng.below(chunk.index_bytes);
      stored[at] = static_cast<char>(rng.one_in(3) ? rng.any() : stored[at] ^ 1 << rng.below(8));
    }
    if (!rng.one_in(10)) return;
    chunk.index_bytes = 1 + static_cast<unsigned>(rng.below(stored.size() - 1));
    chunk.stream_bytes = static_cast<unsigned>(stored.size()) - chunk.index_bytes;
  }

  /// Returns nullopt if the decoder rejects the chunk. A sanitizer detects out-of-bounds accesses.
  [[nodiscard]] std::optional<Bytes> decoded_on_host(std::size_t misalignment) const {
    std::vector<std::uint32_t> words(detail::divide_up(misalignment + stored.size(), 4));
    std::vector<char> found(values.size());
    std::uint64_t is_right = 1;
    DeflateChunk placed = chunk;
    placed.stored = start_of(words) + misalignment;
    std::memcpy(placed.stored, stored.data(), stored.size());
    placed.values = start_of(found);
    placed.results = &is_right;
    const auto shared = std::make_unique<detail::kernels::deflate::DecoderMemory>();
    detail::for_each_launch({&placed, 1}, [&](const auto& arguments, unsigned teams) {
      for (unsigned team = 0; team < teams; ++team)
        inflate_blocks(detail::kernels::SerialTeam<>{team}, arguments, *shared);
    });
    return is_right != 0 ? std::optional(Bytes(found.begin(), found.end())) : std::nullopt;
  }

  Bytes values;
  DeflateChunk chunk;
  Bytes stored;
};

TEST(Deflate, GivesStreamsThatZlibAndTheDecoderRead) {
  Rng rng(29);
  for (std::uint64_t round = 0; round < soak_operations() / 10 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    Sample sample(rng);
    const Bytes planes = sample.planes();
    Bytes found(planes.size() + 1, '\0');
    uLong given = found.size();
    uLong taken = sample.stored.size();
    ASSERT_EQ(uncompress2(start_of(found), &given, start_of(sample.stored), &taken), Z_OK);
    EXPECT_EQ(taken, sample.chunk.stream_bytes);
    EXPECT_TRUE(same_bytes(found.substr(0, given), planes));
    EXPECT_LE(sample.stored.size(), detail::max_stored_bytes(sample.chunk));
    EXPECT_TRUE(same_bytes(sample.decoded_on_host(rng.below(4)).value_or(""), sample.values));
  }
}

TEST(Deflate, ComesNearZlibOnAFieldThatTakesSmallSteps) {
  const Sample sample(smooth_field(1 << 18),
                      detail::deflate_chunk({1, 1, 1, 1, 1, 1, 512, 512}, 4, 1 << 18));
  Bytes planes = sample.planes();
  Bytes theirs(planes.size(), '\0');
  uLong size = theirs.size();
  ASSERT_EQ(compress2(start_of(theirs), &size, start_of(planes), planes.size(), 4), Z_OK);
  EXPECT_LT(sample.stored.size(), size * 1.5);
  EXPECT_LT(sample.stored.size(), planes.size() / 4);
}

TEST(DeflateFuzz, TheDecoderStaysInBoundsAndEnds) {
  Rng rng(30);
  std::size_t refused = 0;
  for (std::uint64_t round = 0; round < soak_operations() / 40; ++round) {
    const Sample intact(rng);
    for (int trial = 0; trial < 10; ++trial) {
      Sample damaged = intact;
      damaged.damage(rng);
      refused += damaged.decoded_on_host(rng.below(4)) ? 0 : 1;
    }
  }
  EXPECT_GT(refused, soak_operations() / 40);
}

class DeflateKernels : public IoConfigTest {
 protected:
  void launch(Kernel kernel, const DeflateChunk& chunk, const Buffer& on_device) {
    const detail::Device device = detail::Device::owning(on_device);
    const detail::DeviceScope scope(device);
    const auto stages = detail::DeviceStages::of(device);
    ASSERT_TRUE(stages) << "this GPU has no kernels";
    detail::CopyStream stream(device);
    stages->launch(kernel, {&chunk, 1}, stream.enqueueing());
    stream.finish();
  }

  /// Each buffer is a separate allocation, so that a sanitizer detects out-of-bounds accesses.
  std::optional<Bytes> decoded(const Sample& sample) {
    const Buffer stored =
        buffer_with(space(), sample.stored + Bytes((0 - sample.stored.size()) % 4, 'p'));
    const Buffer values(space(), sample.values.size());
    const Buffer result = buffer_with(space(), Bytes(8, '\xff'));
    DeflateChunk chunk = sample.chunk;
    chunk.stored = start_of(stored);
    chunk.values = start_of(values);
    chunk.results = reinterpret_cast<std::uint64_t*>(result.data());
    launch(Kernel::inflate_blocks, chunk, values);
    return download(result).front() != 0 ? std::optional(download(values)) : std::nullopt;
  }

  Rng rng_{31};
};

TEST_P(DeflateKernels, GiveTheBytesThatTheHostGives) {
  for (std::uint64_t round = 0; round < soak_operations() / 30 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const Sample sample(rng_);
    const Buffer values = buffer_with(space(), sample.values);
    const Buffer workspace = buffer_with(space(), random_bytes(sample.chunk.workspace_bytes()));
    const Buffer results(space(), sample.chunk.blocks() * sizeof(std::uint64_t));
    const Buffer stored(space(), sample.stored.size());
    DeflateChunk chunk = sample.chunk;
    chunk.values = start_of(values);
    chunk.workspace = start_of(workspace);
    chunk.results = reinterpret_cast<std::uint64_t*>(results.data());
    chunk.stored = start_of(stored);
    launch(Kernel::deflate_blocks, chunk, values);
    launch(Kernel::gather_blocks, chunk, values);
    EXPECT_TRUE(same_bytes(download(stored), sample.stored));
    EXPECT_TRUE(same_bytes(decoded(sample).value_or(""), sample.values));
  }
}

TEST_P(DeflateKernels, RefuseTheDamageThatTheHostRefuses) {
  for (std::uint64_t round = 0; round < soak_operations() / 20 && !HasFailure(); ++round) {
    Sample sample(rng_);
    sample.damage(rng_);
    EXPECT_EQ(decoded(sample).has_value(), sample.decoded_on_host(0).has_value()) << round;
  }
}

INSTANTIATE_TEST_SUITE_P(cuda, DeflateKernels, testing::ValuesIn(device_memory_of(Backend::cuda)),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(hip, DeflateKernels, testing::ValuesIn(device_memory_of(Backend::hip)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sluice::test
