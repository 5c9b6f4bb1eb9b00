#include "checkpoint/plain_hdf5.hpp"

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

}  // namespace

void write_by_libhdf5(const std::string& file, const Cube& cube, const std::byte* mirror) {
  with_libhdf5(file, [&] {
    const hdf5::Id made(H5Fcreate(file.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
    const hdf5::Id space = hdf5::space_with(thrice(cube.inner(), 1), 3);
    const hdf5::Id dataset(
        H5Dcreate2(made, "u", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    hdf5::ok(
        H5Dwrite(dataset, H5T_NATIVE_DOUBLE, interior_of_mirror(cube), space, H5P_DEFAULT, mirror));
  });
  Storage(file, Mode::create).sync();
}

void read_by_libhdf5(const std::string& file, const Cube& cube, std::byte* mirror) {
  with_libhdf5(file, [&] {
    const hdf5::Id opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    hdf5::ok(H5Dread(hdf5::Id(H5Dopen2(opened, "u", H5P_DEFAULT)), H5T_NATIVE_DOUBLE,
                     interior_of_mirror(cube), H5S_ALL, H5P_DEFAULT, mirror));
  });
}

}  // namespace sluice::bench
