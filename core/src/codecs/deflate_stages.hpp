#pragma once

#include <span>

#include "base/index_box.hpp"
#include "kernels/deflate_format.hpp"

// Compression as work that the CPU or a GPU can do alike. A chunk is deflated, then measured by the
// host, and then gathered to where it belongs.
namespace sluice::detail {

/// One with no addresses yet, of which the first `held` values lie within the array.
[[nodiscard]] kernels::DeflateChunk deflate_chunk(const Index& extents, std::size_t element_bytes,
                                                  std::uint64_t held);
/// Of its stream and its side index together, whatever its values.
[[nodiscard]] std::size_t most_stored_bytes(const kernels::DeflateChunk& chunk);
/// Sets its sizes, from a copy of the encoder's results that the host can read.
void measure(kernels::DeflateChunk& chunk, const std::uint64_t* summaries);

/// Gives `launch` the arguments and the teams of each launch that the chunks need.
void for_each_launch(std::span<const kernels::DeflateChunk> chunks,
                     const std::function<void(const kernels::DeflateArguments&, unsigned)>& launch);

// With the kernels' own code, which gives the same bytes as a GPU.
void deflate_on_host(std::span<const kernels::DeflateChunk> chunks);
void gather_on_host(std::span<const kernels::DeflateChunk> chunks);

}  // namespace sluice::detail
