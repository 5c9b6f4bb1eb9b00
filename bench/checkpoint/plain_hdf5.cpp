#include "checkpoint/plain_hdf5.hpp"

#include <bit>
#include <cstring>

#include <sluice/storage.hpp>

#include "formats/hdf5/spaces.hpp"

namespace sluice::bench {
namespace {

namespace hdf5 = detail::hdf5;

detail::Index thrice(std::uint64_t value, std::uint64_t filler) {
  return detail::padded(std::array{value, value, value}, filler);
}

hdf5::Id interior_of_mirror(const Cube& cube) {
  hdf5::Id space = hdf5::space_with(thrice(cube.side, 1), 3);
  hdf5::select_box(space, {thrice(Cube::ghosts, 0), thrice(cube.inner(), 1)}, 3);
  return space;
}

template <class Calls>
void with_libhdf5(const std::string& file, const Calls& calls) {
  const hdf5::Scope scope;
  try {
    calls();
  } catch (const hdf5::Failure& failure) {
    detail::fail(ErrorKind::io, "libhdf5 has failed on {}: {}", file, failure.cause);
  }
}

/// `choose` sets the dataset's properties.
void write_interior(const std::string& file, const Cube& cube, const void* values, hid_t type,
                    const std::function<void(hid_t creation)>& choose, bool has_ghosts) {
  with_libhdf5(file, [&] {
    const hdf5::Id made(H5Fcreate(file.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
    const hdf5::Id space = hdf5::space_with(thrice(cube.inner(), 1), 3);
    const hdf5::Id creation(H5Pcreate(H5P_DATASET_CREATE));
    choose(creation);
    const hdf5::Id dataset(H5Dcreate2(made, "u", type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    const hdf5::Id interior = interior_of_mirror(cube);
    hdf5::ok(H5Dwrite(dataset, type, has_ghosts ? interior : space, space, H5P_DEFAULT, values));
  });
  Storage(file, Mode::create).sync();
}

}  // namespace

void write_by_libhdf5(const std::string& file, const Cube& cube, const std::byte* mirror) {
  write_interior(
      file, cube, mirror, H5T_NATIVE_DOUBLE, [](hid_t /*creation*/) {}, true);
}

void write_rounded_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror) {
  std::byte* next = mirror;
  for (std::uint64_t row = 0; row < cube.inner() * cube.inner(); ++row) {
    const std::byte* from = mirror + cube.start_of_inner_row(row);
    for (std::uint64_t column = 0; column < cube.inner(); ++column, next += sizeof(float)) {
      double value = 0;
      std::memcpy(&value, from + column * sizeof value, sizeof value);
      auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
      bits = (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffU;
      std::memcpy(next, &bits, sizeof bits);
    }
  }
  const auto in_planes = [&](hid_t creation) {
    const std::array<hsize_t, 3> chunk{1, cube.inner(), cube.inner()};
    hdf5::ok(H5Pset_chunk(creation, 3, chunk.data()));
    hdf5::ok(H5Pset_shuffle(creation));
    hdf5::ok(H5Pset_deflate(creation, 1));
  };
  write_interior(file, cube, mirror, H5T_NATIVE_FLOAT, in_planes, false);
}

void read_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror) {
  with_libhdf5(file, [&] {
    const hdf5::Id opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    hdf5::ok(H5Dread(hdf5::Id(H5Dopen2(opened, "u", H5P_DEFAULT)), H5T_NATIVE_DOUBLE,
                     interior_of_mirror(cube), H5S_ALL, H5P_DEFAULT, mirror));
  });
}

}  // namespace sluice::bench
