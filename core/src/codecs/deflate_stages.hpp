#pragma once

#include <span>

#include "base/index_box.hpp"
#include "kernels/deflate_format.hpp"

// The steps of compression, described so that either the CPU or a GPU can run them. A chunk is
// deflated, then measured by the host, and then gathered to its final place.
namespace sluice::detail {

/// Describes a chunk, without addresses. Only its first `held` values are inside the array.
[[nodiscard]] kernels::DeflateChunk deflate_chunk(const Index& extents, std::size_t element_bytes,
                                                  std::uint64_t held);
/// An upper bound on the size of the chunk's zlib stream plus its side index.
[[nodiscard]] std::size_t max_stored_bytes(const kernels::DeflateChunk& chunk);
/// Sets the chunk's stream and index sizes from `summaries`, a host copy of the encoder's results.
void measure(kernels::DeflateChunk& chunk, const std::uint64_t* summaries);

/// Splits the chunks into kernel launches, and calls `launch` with the arguments and the team count
/// of each.
void for_each_launch(std::span<const kernels::DeflateChunk> chunks,
                     const std::function<void(const kernels::DeflateArguments&, unsigned)>& launch);

// These two run the kernels' code on the CPU, and produce the same bytes as a GPU.
void deflate_on_host(std::span<const kernels::DeflateChunk> chunks);
void gather_on_host(std::span<const kernels::DeflateChunk> chunks);

}  // namespace sluice::detail
