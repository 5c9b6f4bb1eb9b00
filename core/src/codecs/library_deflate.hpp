#pragma once

#include "codecs/deflate_stages.hpp"

// Compression by libdeflate, for values in host memory. It is twice as fast on a CPU as the
// kernels' code, and gives no side index.
namespace sluice::detail {

/// Leaves each chunk's stream in its workspace, and sets its size.
void deflate_by_library(std::span<kernels::DeflateChunk> chunks);
void gather_from_library(std::span<const kernels::DeflateChunk> chunks);

}  // namespace sluice::detail
