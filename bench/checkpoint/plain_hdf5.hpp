#pragma once

#include <string>

#include "checkpoint/cube.hpp"

// The baseline: the best that a program can do with libhdf5 and a host mirror. The mirror includes
// the ghost cells, so that one copy fills it, and libhdf5 selects the interior.
namespace sluice::bench {

/// Writes the dataset "u", and makes the file durable.
void write_by_libhdf5(const std::string& file, const Cube& cube, const std::byte* mirror);
/// Like `write_by_libhdf5`, but stores float32 with 10 bits of mantissa, through shuffle and gzip
/// level 1. The rounding overwrites the mirror.
void write_rounded_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror);
void read_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror);

}  // namespace sluice::bench
