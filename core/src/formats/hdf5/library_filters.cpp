#include "formats/hdf5/library_filters.hpp"

#include <array>
#include <cstring>

#include "base/sizes.hpp"
#include "formats/formats.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

/// libhdf5 looks for a file of this name, so the name is one that cannot exist.
constexpr const char* file_name = "/dev/null/sluice-chunk";
/// HDF5 reserves filter IDs in this range for private use.
constexpr H5Z_filter_t size_check = 0xfe00;

void register_size_check() {
  const auto check = [](unsigned, std::size_t, const unsigned* wanted, std::size_t bytes,
                        std::size_t*, void**) { return bytes == *wanted ? bytes : 0; };
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, size_check, 1, 1, "size", nullptr, nullptr, check};
  ok(H5Zregister(&filter));
}

Id in_memory() {
  Id access(H5Pcreate(H5P_FILE_ACCESS));
  ok(H5Pset_fapl_core(access, 64 * kib, false));
  // Object headers of the earliest version have no checksums, so the image can be patched.
  ok(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
  return access;
}

/// A filter rewrites its parameters when a dataset is created, and some filters cannot do that
/// twice. So the dataset is created with placeholders, and the real filter IDs are then patched
/// into the file image.
std::string image_with(std::span<const Filter> filters, std::size_t chunk_bytes) {
  const hsize_t extent = chunk_bytes;
  const auto wanted = static_cast<unsigned>(chunk_bytes);
  const Id creation(H5Pcreate(H5P_DATASET_CREATE));
  ok(H5Pset_chunk(creation, 1, &extent));
  ok(H5Pset_filter(creation, size_check, H5Z_FLAG_MANDATORY, 1, &wanted));
  for (const Filter& filter : filters) {
    ok(H5Pset_filter(creation, size_check + 1, H5Z_FLAG_OPTIONAL, filter.parameters.size(),
                     filter.parameters.data()));
  }
  const Id file(H5Fcreate(file_name, H5F_ACC_TRUNC, H5P_DEFAULT, in_memory()));
  const Id dataset(H5Dcreate2(file, "chunk", H5T_NATIVE_UINT8,
                              Id(H5Screate_simple(1, &extent, nullptr)), H5P_DEFAULT, creation,
                              H5P_DEFAULT));
  ok(H5Fflush(file, H5F_SCOPE_LOCAL));
  std::string image(static_cast<std::size_t>(ok(H5Fget_file_image(file, nullptr, 0))), '\0');
  ok(H5Fget_file_image(file, image.data(), image.size()));
  std::size_t at = 0;
  for (const Filter& filter : filters) {
    // The filter ID, the length of the name, the flags, and the number of parameters.
    const std::array<std::uint16_t, 4> entry{size_check + 1, 0, H5Z_FLAG_OPTIONAL,
                                             static_cast<std::uint16_t>(filter.parameters.size())};
    at = image.find(reinterpret_cast<const char*>(entry.data()), at, sizeof entry);
    if (at == std::string::npos) throw_failure();
    std::memcpy(&image[at], &filter.id, sizeof entry[0]);
    at += sizeof entry + filter.parameters.size() * sizeof(std::uint32_t);
  }
  return image;
}

Id with_filters(std::span<const Filter> filters, std::size_t chunk_bytes) {
  register_size_check();
  std::string image = image_with(filters, chunk_bytes);
  const Id access = in_memory();
  ok(H5Pset_file_image(access, image.data(), image.size()));
  return Id(H5Fopen(file_name, H5F_ACC_RDWR, access));
}

}  // namespace

LibraryFilters::LibraryFilters(std::span<const Filter> filters, std::size_t chunk_bytes)
    : file_(with_filters(filters, chunk_bytes)) {}

void LibraryFilters::decode(std::span<const std::byte> stored, std::byte* values) const {
  // The dataset is reopened for each call, since libhdf5 remembers the size of the last chunk.
  const auto dataset = [this] { return Id(H5Dopen2(file_, "chunk", H5P_DEFAULT)); };
  const hsize_t start = 0;
  ok(H5Dwrite_chunk(dataset(), H5P_DEFAULT, 0, &start, stored.size(), stored.data()));
  ok(H5Dread(dataset(), H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
}

}  // namespace hdf5

void add_hdf5_plugin_folder(const std::string& folder) {
  const hdf5::Scope scope;
  // Prepend, because libhdf5 stops at the first missing folder, and its default folder is often
  // missing.
  if (H5PLprepend(folder.c_str()) < 0)
    fail(ErrorKind::unavailable, "libhdf5 does not take {} as a folder of plugins", folder);
}

}  // namespace sluice::detail
