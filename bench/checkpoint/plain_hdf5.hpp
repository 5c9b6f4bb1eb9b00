#pragma once

#include <string>

#include "checkpoint/cube.hpp"

// What programs do without Sluice, at its best: the mirror has the ghost cells too, so that it
// takes one copy, and libhdf5 picks the interior out of it.
namespace sluice::bench {

/// Writes the dataset "u", and makes the file durable.
void write_by_libhdf5(const std::string& file, const Cube& cube, const std::byte* mirror);
/// The same as float32 with 10 bits, through shuffle and the quickest level of gzip. It rounds in
/// the mirror.
void write_rounded_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror);
void read_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror);

}  // namespace sluice::bench
