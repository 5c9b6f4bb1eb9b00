// Tests the `hipfile` path with a mock hipFile library and a simulated GPU.

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "../backends/hip/hipfile_library.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment meanwhile

/// Each case runs in a new process, since the library reads its settings only once.
class Hipfile : public testing::Test {
 protected:
  void expect_with(const char* variable, const char* value, const std::function<void()>& body) {
    struct Amd : SimulatedGpu {
      VendorIo& vendor_io() override { return detail::hipfile_library(); }
    };
    const auto run = [&] {
      static Amd* const gpu = new Amd;
      gpu->cpu_reaches_all_memory = true;
      set_mock_runtime(Backend::hip, *gpu);
      // Once the mock is loaded, the dynamic loader finds it under hipFile's name.
      EXPECT_NE(dlopen(SLUICE_MOCK_HIPFILE, RTLD_NOW), nullptr);
      body();
      std::filesystem::remove_all(scratch_.directory());
      for (int part = 0; part < result().total_part_count(); ++part)
        std::cerr << result().GetTestPartResult(part);
      _exit(HasFailure() ? 1 : 0);
    };
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    setenv(variable, value, 1);
    EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
    unsetenv(variable);
  }

  static const testing::TestResult& result() {
    return *testing::UnitTest::GetInstance()->current_test_info()->result();
  }

  [[nodiscard]] Receipt read_checked(std::size_t size, std::uint64_t offset) const {
    const Buffer memory = buffer_with(Space::hip, Bytes(size, 'g'));
    const Receipt receipt = read(memory, Storage(file_), offset, {Path::hipfile});
    EXPECT_TRUE(same_bytes(download(memory), stored_.substr(offset, size)));
    return receipt;
  }

  Scratch scratch_;
  const Bytes stored_ = random_bytes(mib);
  const std::string file_ = scratch_.file(stored_);
};

TEST_F(Hipfile, MovesBothWaysAndClaimsNoRouteByDefault) {
  expect_with("UNRELATED", "", [&] {
    setenv("HIPFILE_FORCE_COMPAT_MODE", "true", 1);  // too late to prove anything
    const Receipt receipt = read_checked(700'001, 77);
    EXPECT_EQ(receipt.bytes(Route::hipfile_unknown), 700'001);
    EXPECT_EQ(receipt.uncached_bytes(), 0);

    const Storage storage(file_, Mode::update);
    const Bytes fresh = random_bytes(500'000, 2);
    const Buffer memory = buffer_with(Space::hip, fresh);
    const Registration held(storage, memory);
    const Receipt written = write(storage, memory.span(10, 400'000), 100, {Path::hipfile});
    EXPECT_TRUE(
        same_bytes(contents_of(file_), Bytes(stored_).replace(100, 400'000, fresh, 10, 400'000)));
    EXPECT_EQ(written.bytes(Route::hipfile_unknown) % detail::page_size(), 0);
    EXPECT_GT(written.bounced_bytes(), 0);

    EXPECT_TRUE(fails_with(ErrorKind::unavailable, "may fall back to the page cache", [&] {
      read(memory, storage, 0, {.path = Path::hipfile, .page_cache = PageCache::bypass});
    }));
    for (const Space space : {Space::host, Space::hip_managed})
      EXPECT_TRUE(storage.why_unavailable(Path::hipfile, space));
    EXPECT_TRUE(storage.why_unavailable(Path::cufile, Space::hip));
  });
}

TEST_F(Hipfile, IsDirectOnlyWhileItMayNotFallBack) {
  expect_with("HIPFILE_ALLOW_COMPAT_MODE", "false", [&] {
    EXPECT_EQ(read_checked(64 * kib, 512).route(), Route::hipfile_direct);
    EXPECT_TRUE(
        fails_with(ErrorKind::io, "the mock's words (5030)", [&] { (void)read_checked(100, 1); }));
    unsetenv("HIPFILE_ALLOW_COMPAT_MODE");
    EXPECT_EQ(read_checked(64 * kib, 512).route(), Route::hipfile_unknown);
  });
}

TEST_F(Hipfile, IsInCompatibilityModeWhenForced) {
  expect_with("HIPFILE_FORCE_COMPAT_MODE", "true",
              [&] { EXPECT_EQ(read_checked(100, 1).route(), Route::hipfile_compat); });
}

TEST_F(Hipfile, GetsTheOnlyDescriptorThatAnOldLibraryTakes) {
  if (const auto reason = Storage(file_).why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  expect_with("MOCK_TAKES_ONLY_O_DIRECT", "1",
              [&] { EXPECT_EQ(read_checked(5000, 3).bytes(), 5000); });
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace sluice::test
