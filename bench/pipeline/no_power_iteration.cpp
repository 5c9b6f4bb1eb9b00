// Takes the place of power_iteration.cpp where there is no Kokkos Kernels.

#include <sluice/error.hpp>

#include "pipeline/power_iteration.hpp"

namespace sluice::bench {

std::unique_ptr<PowerIteration> make_power_iteration(const StoredMatrix& /*matrix*/,
                                                     Space /*space*/, unsigned /*tiles*/) {
  throw Error(ErrorKind::unavailable,
              "Sluice was built without Kokkos Kernels; install it beside Kokkos, or set "
              "KokkosKernels_ROOT");
}

}  // namespace sluice::bench
