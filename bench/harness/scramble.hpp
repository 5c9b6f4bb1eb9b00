#pragma once

#include <cstdint>

#include <sluice/kernel/primitives.hpp>

namespace sluice::bench {

/// SplitMix64's output function.
SLUICE_FUNCTION std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

}  // namespace sluice::bench
