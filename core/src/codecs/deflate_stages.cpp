#include "codecs/deflate_stages.hpp"

#include <bit>
#include <memory>

#include "kernels/deflate_encoder.hpp"
#include "kernels/deflate_gather.hpp"
#include "kernels/serial_team.hpp"

namespace sluice::detail {
namespace {

std::size_t framing_of_stream() {
  return kernels::deflate::zlib_header_bytes + kernels::deflate::trailer_bytes;
}

}  // namespace

kernels::DeflateChunk deflate_chunk(const Index& extents, std::size_t element_bytes,
                                    std::uint64_t held) {
  kernels::DeflateChunk chunk;
  chunk.count = static_cast<unsigned>(product(extents));
  chunk.held = static_cast<unsigned>(held);
  chunk.width = static_cast<unsigned>(element_bytes);
  unsigned found = 0;
  std::uint64_t step = 1;
  for (unsigned axis = max_rank; axis-- > 0 && found < 2;) {
    if ((step *= extents[axis]) > kernels::deflate::block_bytes / 2) break;
    if (extents[axis] > 1) chunk.distances[found++] = static_cast<kernels::u16>(step);
  }
  return chunk;
}

std::size_t max_stored_bytes(const kernels::DeflateChunk& chunk) {
  using namespace kernels::deflate;
  return framing_of_stream() + std::size_t{chunk.count} * chunk.width +
         std::size_t{chunk.blocks()} * (stored_header_bytes + directory_entry_bytes);
}

void measure(kernels::DeflateChunk& chunk, const std::uint64_t* summaries) {
  chunk.stream_bytes = static_cast<unsigned>(framing_of_stream());
  chunk.index_bytes = chunk.blocks() * kernels::deflate::directory_entry_bytes;
  for (const std::uint64_t word : std::span(summaries, chunk.blocks())) {
    const auto block = std::bit_cast<kernels::deflate::BlockSummary>(word);
    chunk.stream_bytes += block.stream_bytes;
    chunk.index_bytes += block.record_bytes;
  }
}

void for_each_launch(
    std::span<const kernels::DeflateChunk> chunks,
    const std::function<void(const kernels::DeflateArguments&, unsigned)>& launch) {
  kernels::DeflateArguments arguments;
  for (auto next = chunks.begin(); next != chunks.end();) {
    unsigned teams = 0;
    for (unsigned count = 0; next != chunks.end() && count < arguments.max_chunks; ++next)
      (arguments.chunks[count++] = *next).end_team = teams += next->blocks();
    launch(arguments, teams);
  }
}

void deflate_on_host(std::span<const kernels::DeflateChunk> chunks) {
  const auto shared = std::make_unique<kernels::deflate::EncoderMemory>();
  for_each_launch(chunks, [&](const kernels::DeflateArguments& arguments, unsigned teams) {
    for (unsigned team = 0; team < teams; ++team)
      kernels::deflate_blocks(kernels::SerialTeam<>{team}, arguments, *shared);
  });
}

void gather_on_host(std::span<const kernels::DeflateChunk> chunks) {
  for_each_launch(chunks, [&](const kernels::DeflateArguments& arguments, unsigned teams) {
    for (unsigned team = 0; team < teams; ++team)
      kernels::gather_blocks(kernels::SerialTeam<>{team}, arguments);
  });
}

}  // namespace sluice::detail
