#pragma once

#include "codecs/deflate_stages.hpp"

// Compression by libdeflate, for values in host memory. On a CPU, libdeflate is twice as fast as
// the kernels' code, but it produces no side index.
namespace sluice::detail {

/// Writes each chunk's zlib stream to the chunk's workspace, and sets `stream_bytes`.
void deflate_by_library(std::span<kernels::DeflateChunk> chunks);
void gather_from_library(std::span<const kernels::DeflateChunk> chunks);

}  // namespace sluice::detail
