#include "checkpoint/plain_hdf5.hpp"
#include "formats/formats.hpp"

namespace sluice::bench {

void write_by_libhdf5(const std::string& /*file*/, const Cube& /*cube*/,
                      const std::byte* /*mirror*/) {
  detail::require_hdf5();
}

void write_rounded_by_libhdf5(const std::string& /*file*/, const Cube& /*cube*/,
                              std::byte* /*mirror*/) {
  detail::require_hdf5();
}

void read_by_libhdf5(const std::string& /*file*/, const Cube& /*cube*/, std::byte* /*mirror*/) {
  detail::require_hdf5();
}

}  // namespace sluice::bench
