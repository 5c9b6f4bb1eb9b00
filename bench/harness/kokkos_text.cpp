#include <Kokkos_Core.hpp>
#include <string>

#include "harness/machine.hpp"

namespace sluice::bench {

std::string kokkos_text() {
  return std::to_string(KOKKOS_VERSION / 10000) + "." + std::to_string(KOKKOS_VERSION / 100 % 100) +
         "." + std::to_string(KOKKOS_VERSION % 100) + " " + Kokkos::DefaultExecutionSpace::name();
}

}  // namespace sluice::bench
