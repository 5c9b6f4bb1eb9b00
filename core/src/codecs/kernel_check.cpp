#include "codecs/kernel_check.hpp"

#include <random>

#include "base/fail.hpp"
#include "codecs/conversions.hpp"
#include "memory/copy_stream.hpp"
#include "memory/scratch.hpp"

namespace sluice::detail {
namespace {

/// The test memory consists of equal regions. The first holds the sample, and the stages write to
/// the others.
constexpr std::size_t region_bytes = 8 * kib;
constexpr std::size_t regions = 7;

StageWork sample_work(std::byte* memory, std::span<const kernels::Conversion> conversions) {
  StageWork work{Direction::read};
  auto* results = reinterpret_cast<std::uint64_t*>(memory + (regions - 1) * region_bytes);
  const auto add_transposition = [&](std::size_t from_bytes, std::size_t to_bytes,
                                     const kernels::Conversion* conversion) {
    const Index extents{1, 1, 1, 1, 1, 70, 3, 4};
    StridedLayout to = row_major_layout(reversed(extents), to_bytes);
    to = {to_bytes, max_rank, extents, reversed(to.strides)};
    work.copies.push_back({memory + (work.copies.size() + 1) * region_bytes, to, memory,
                           row_major_layout(extents, from_bytes), conversion, results++});
  };
  add_transposition(8, 8, nullptr);
  add_transposition(1, 1, nullptr);
  for (const kernels::Conversion& one : conversions)
    add_transposition(one.from.bytes, one.to.bytes, &one);
  for (const std::uint64_t size : {3, 7, 12, 100, 200, 1500, 4000}) {
    const auto* first = reinterpret_cast<const kernels::u8*>(memory);
    work.checksums.push_back({first, results, size, 2 * size - 1, 1, 0, 0, size});
    results += 2;
  }
  return work;
}

/// Whether the GPU compresses a sample exactly as the host does. The sample's byte planes hold
/// noise, runs, and a walk with small steps.
bool compresses_as_host(Device device, const DeviceStages& stages, std::byte* scratch) {
  constexpr std::size_t width = 4;
  constexpr Index extents{1, 1, 1, 1, 1, 1, 30, 50};
  kernels::DeflateChunk chunk = deflate_chunk(extents, width, product(extents));
  // The regions are the values, the stored chunk, the decoded values, the results and the
  // workspace.
  const auto place_at = [&](std::byte* memory) {
    auto* bytes = reinterpret_cast<kernels::u8*>(memory);
    chunk.values = bytes;
    chunk.stored = bytes + region_bytes;
    chunk.results = reinterpret_cast<std::uint64_t*>(bytes + 3 * region_bytes);
    chunk.workspace = bytes + 4 * region_bytes;
  };
  std::vector<std::byte> expected(regions * region_bytes);
  std::minstd_rand random;
  for (std::size_t value = 0, walk = 0; value < chunk.count; ++value) {
    walk += random() % 3;
    for (std::size_t plane = 0;
         const std::size_t byte : {random(), value % 50 / 9, walk, std::size_t{7}})
      expected[value * width + plane++] = static_cast<std::byte>(byte);
  }
  std::vector<std::byte> found(3 * region_bytes);
  CopyStream stream(device);
  stream.copy(scratch, expected.data(), found.size());
  stream.finish();
  place_at(expected.data());
  deflate_on_host({&chunk, 1});
  measure(chunk, chunk.results);
  gather_on_host({&chunk, 1});
  std::copy_n(expected.data(), region_bytes, expected.data() + 2 * region_bytes);

  place_at(scratch);
  stages.launch(Kernel::deflate_blocks, {&chunk, 1}, stream.enqueueing());
  stages.launch(Kernel::gather_blocks, {&chunk, 1}, stream.enqueueing());
  chunk.values += 2 * region_bytes;
  stages.launch(Kernel::inflate_blocks, {&chunk, 1}, stream.enqueueing());
  stream.copy(found.data(), scratch, found.size());
  stream.finish();
  return std::equal(found.begin(), found.end(), expected.begin());
}

}  // namespace

void require_same_as_host(Device device, const DeviceStages& stages) {
  using enum ValueType;
  const std::array conversions{
      *ValueStages{float32, bfloat16, true, {}, 5}.conversion(),
      *ValueStages{int16, float64, false, kernels::Packing{0.1, 273.15}}.conversion(),
      *ValueStages{float16, int8}.conversion()};
  std::vector<std::uint64_t> expected(regions * region_bytes / sizeof(std::uint64_t));
  std::ranges::generate(expected, std::mt19937_64());
  std::vector<std::uint64_t> found(expected.size());
  const auto scratch = Scratch::borrow(device, regions * region_bytes, Scratch::Lifetime::brief);
  if (!scratch) fail(ErrorKind::out_of_memory, "the GPU has no room to check the kernels");
  CopyStream stream(device);
  stream.copy(scratch->data(), expected.data(), regions * region_bytes);
  stages.launch(sample_work(scratch->data(), conversions), stream.enqueueing());
  stream.copy(found.data(), scratch->data(), regions * region_bytes);
  stream.finish();
  run_on_host(sample_work(reinterpret_cast<std::byte*>(expected.data()), conversions));
  if (found != expected || !compresses_as_host(device, stages, scratch->data()))
    fail(ErrorKind::wrong_bytes, "Sluice's kernels give wrong results on this GPU");
}

}  // namespace sluice::detail
