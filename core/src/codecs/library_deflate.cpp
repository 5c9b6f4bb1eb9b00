#include "codecs/library_deflate.hpp"

#include <libdeflate.h>

#include <bit>
#include <memory>

namespace sluice::detail {
namespace {

/// The width is a template parameter so that the compiler vectorizes the loop.
template <std::size_t width>
void shuffle(unsigned char* __restrict planes, const kernels::DeflateChunk& chunk) {
  const unsigned char* __restrict values = chunk.values;
  const std::size_t held = chunk.held;
  for (std::size_t plane = 0; plane < width; ++plane, planes += chunk.count) {
    for (std::size_t value = 0; value < held; ++value)
      planes[value] = values[value * width + plane];
    std::fill(planes + held, planes + chunk.count, 0);
  }
}

auto compressor_of(int level) {
  std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> result(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!result) throw std::bad_alloc();
  return result;
}

}  // namespace

void deflate_by_library(std::span<kernels::DeflateChunk> chunks) {
  static constexpr std::array by_width{shuffle<1>, shuffle<2>, shuffle<4>, shuffle<8>, shuffle<16>};
  const auto fastest = compressor_of(1);
  for (kernels::DeflateChunk& chunk : chunks) {
    const std::size_t bytes = std::size_t{chunk.count} * chunk.width;
    unsigned char* planes = chunk.workspace + chunk.workspace_bytes() - bytes;
    by_width.at(std::countr_zero(chunk.width))(planes, chunk);
    const auto size_by = [&](libdeflate_compressor* compressor) {
      return static_cast<unsigned>(libdeflate_zlib_compress(
          compressor, planes, bytes, chunk.workspace, max_stored_bytes(chunk)));
    };
    chunk.stream_bytes = size_by(fastest.get());
    // Level 0 stores the bytes uncompressed, which always fits.
    if (chunk.stream_bytes == 0) chunk.stream_bytes = size_by(compressor_of(0).get());
  }
}

void gather_from_library(std::span<const kernels::DeflateChunk> chunks) {
  for (const kernels::DeflateChunk& chunk : chunks)
    std::copy_n(chunk.workspace, chunk.stream_bytes, chunk.stored);
}

}  // namespace sluice::detail
