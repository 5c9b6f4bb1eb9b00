// What Sluice reports on file systems that may serve O_DIRECT from a cache. These tests mock such
// file systems; the guest tests mount real ones.

#include <linux/magic.h>

#include "suites/cache_control.hpp"
#include "support/spaces.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

class UnprovenFileSystems : public testing::Test {
 protected:
  static constexpr long zfs = 0x2fc12fc1;
  static constexpr long lustre = 0x0bd00bd0;
  static constexpr std::array<long, 4> magics{zfs, lustre, FUSE_SUPER_MAGIC, NFS_SUPER_MAGIC};

  Scratch scratch_;
  const Bytes stored_ = random_bytes(mib);
  const std::string file_ = scratch_.file(stored_);
};

TEST_F(UnprovenFileSystems, RunDirectAndClaimNeitherItsRouteNorUncachedBytes) {
  if (const auto reason = Storage(file_).why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  const Buffer buffer(Space::host, mib);
  const std::array<std::uint64_t, 2> halves{0, mib / 2};
  for (const long magic : magics) {
    const MockFileSystem mock_file_system({.magic = magic});
    const Storage storage(file_, Mode::update);
    upload(buffer, Bytes(mib, 'g'));
    for (const Receipt& receipt :
         {read(buffer, storage, 0, {Path::direct}), write(storage, buffer, 0, {Path::direct}),
          read_batch(buffer, storage, {halves.data(), sizeof halves, Space::host},
                     {Path::direct})}) {
      EXPECT_EQ(receipt.bytes(Route::direct_unproven), mib);
      EXPECT_EQ(receipt.uncached_bytes(), 0);
    }
    EXPECT_TRUE(same_bytes(download(buffer), stored_));
    const Options bypassing{.path = Path::staged, .page_cache = PageCache::bypass};
    EXPECT_EQ(read(buffer, storage, 0, bypassing).uncached_bytes(), 0);
  }
}

TEST_F(UnprovenFileSystems, GiveRowsThatAreMarkedWhateverTheCountSays) {
  for (const long magic : magics) {
    const MockFileSystem mock_file_system({.magic = magic});
    const Storage storage(file_);
    // ZFS up to 2.2 counts cache hits as storage reads. Lustre and FUSE count no direct reads.
    for (const std::uint64_t counted : {std::uint64_t{0}, 100 * mib}) {
      for (const bench::Cache cache : bench::all_caches) {
        bench::CacheControl control(storage, cache);
        control.begin_pass({0, mib});
        control.require_for_reads({1, mib, counted, {}});
        EXPECT_EQ(control.take_figures().count("cache_unproven"), 1);
      }
    }
  }
}

}  // namespace
}  // namespace sluice::test
