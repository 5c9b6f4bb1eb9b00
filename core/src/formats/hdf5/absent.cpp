// Replaces the rest of this folder in a build without libhdf5.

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

std::vector<FileFrame> lay_out_hdf5(FileLayout& /*layout*/, const Attributes& /*attributes*/) {
  fail_without_hdf5();
}

std::vector<std::uint64_t> place_chunks(std::span<FileFrame> /*frames*/, FileLayout& /*layout*/,
                                        std::span<const std::uint64_t> /*compressed_bytes*/) {
  fail_without_hdf5();
}

void finish_hdf5(std::span<FileFrame> /*frames*/, const FileLayout& /*layout*/) {
  fail_without_hdf5();
}

std::shared_ptr<const ChunkGrid> listed_chunks(const ArrayDescription& /*array*/,
                                               const StoredBox& /*stored*/) {
  fail_without_hdf5();
}

}  // namespace sluice::detail
