// Tests Sluice in a program that also calls libhdf5 directly.

#include <hdf5.h>

#include "arrays/mock_view.hpp"

namespace sluice::test {
namespace {

class Libhdf5 : public testing::Test {
 protected:
  /// The dataset "u" has 5 bytes.
  [[nodiscard]] std::pair<hid_t, hid_t> create(hid_t creation, hid_t access = H5P_DEFAULT) const {
    const hsize_t count = 5;
    const hid_t file = H5Fcreate(name_.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
    const hid_t dataset =
        H5Dcreate2(file, "u", H5T_NATIVE_UINT8, H5Screate_simple(1, &count, nullptr), H5P_DEFAULT,
                   creation, H5P_DEFAULT);
    write_to(dataset, "older");
    return {file, dataset};
  }
  static void write_to(hid_t dataset, const char* values) {
    EXPECT_GE(H5Dwrite(dataset, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), 0);
  }
  [[nodiscard]] Bytes loaded() const { return values_of(ArrayFile(name_)["u"]); }
  void TearDown() override { H5close(); }

  Scratch scratch_;
  const std::string name_ = scratch_.path("u.h5");
};

TEST_F(Libhdf5, ValuesThatAreStillInItsBuffersAreNotReadOld) {
  for (const bool locks : {true, false}) {
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, locks, true);
    const auto [file, dataset] = create(H5P_DEFAULT, access);
    H5Fflush(file, H5F_SCOPE_LOCAL);
    write_to(dataset, "newer");
    EXPECT_TRUE(fails_with(ErrorKind::io, "open for writing", [&] { (void)loaded(); }));
    // The dataset keeps the file open.
    H5Fclose(file);
    EXPECT_TRUE(fails_with(ErrorKind::io, "open for writing", [&] { (void)loaded(); }));
    H5Dclose(dataset);
    EXPECT_EQ(loaded(), "newer");
  }
}

TEST_F(Libhdf5, MayBeClosedBetweenTheOpeningAndARead) {
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  const hsize_t chunk = 3;
  H5Pset_chunk(creation, 1, &chunk);
  H5Pset_deflate(creation, 1);
  H5Pset_chunk_opts(creation, H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS);
  (void)create(creation);
  H5close();
  const StoredArray array = ArrayFile(name_)["u"];
  H5close();
  EXPECT_EQ(values_of(array), "older");
}

}  // namespace
}  // namespace sluice::test
