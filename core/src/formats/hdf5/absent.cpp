// Stands in the place of this folder in a build without libhdf5.

#include "formats/formats.hpp"

namespace sluice::detail {
namespace {

[[noreturn]] void fail_without_hdf5() {
  fail(ErrorKind::unavailable,
       "Sluice was built without libhdf5, which HDF5 files and checkpoints need");
}

}  // namespace

void require_hdf5() { fail_without_hdf5(); }

Contents describe_hdf5(const std::shared_ptr<const OpenFile>& /*file*/) { fail_without_hdf5(); }

void add_hdf5_plugin_folder(const std::string& /*folder*/) {}

void finish_hdf5(FileFrame& /*frame*/, std::span<const PlannedArray> /*arrays*/) {
  fail_without_hdf5();
}

FileFrame lay_out_hdf5(std::span<PlannedArray> /*arrays*/, const Attributes& /*attributes*/,
                       KeptLayout* /*kept*/) {
  fail_without_hdf5();
}

}  // namespace sluice::detail
