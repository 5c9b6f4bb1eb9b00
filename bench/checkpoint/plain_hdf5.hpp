#pragma once

#include <string>

#include "checkpoint/cube.hpp"

// What programs do without Sluice, at its best: the mirror has the ghost cells too, so that it
// takes one copy, and libhdf5 picks the interior out of it.
namespace sluice::bench {

/// Writes the dataset "u", and makes the file durable.
void write_by_libhdf5(const std::string& file, const Cube& cube, const std::byte* mirror);
void read_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror);

}  // namespace sluice::bench
