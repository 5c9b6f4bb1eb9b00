// These tests need a disk that delays its writes by more than a second. ci/guest has one.

#include <fcntl.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>

#include <sluice/core.hpp>

#include "base/descriptor.hpp"
#include "storage/cache_validator.hpp"
#include "storage/change_watch.hpp"
#include "storage/storage_state.hpp"
#include "support/aio_write.hpp"
#include "support/files.hpp"

namespace sluice::test {
namespace {

TEST(SlowDisk, ACacheKeepsNothingThatAQueuedWriteIsAboutToChange) {
  const char* name = std::getenv("SLUICE_TEST_SLOW_FILE");  // NOLINT(concurrency-mt-unsafe)
  if (name == nullptr) GTEST_SKIP() << "SLUICE_TEST_SLOW_FILE names no file on a slow disk";
  const Storage storage(name);
  detail::CacheValidator validator(*storage.state()->file);
  const auto read_as_a_cache = [&] {
    detail::ChangeWatch watch(storage.state()->volume, {0, storage.size()});
    watch.wait_for_timestamp_tick();
    validator.reset();
    return contents_of(name);
  };
  const Buffer fresh(Space::host, storage.size());
  std::fill_n(fresh.data(), fresh.size(), static_cast<std::byte>(contents_of(name)[0] + 1));

  const auto direct = detail::Descriptor::open(name, O_WRONLY | O_DIRECT);
  std::optional<AioWrite> write(std::in_place, direct.get(), fresh.data(), fresh.size());
  ASSERT_TRUE(write->is_submitted());
  const Bytes cached = read_as_a_cache();
  write.reset();
  const Bytes written(fresh.size(), static_cast<char>(fresh.data()[0]));
  EXPECT_TRUE(!validator.is_valid() || cached == written);

  // Lines are kept again while the writer still has the file open. The file system's own writes,
  // such as those of its journal, can keep the disk busy for some seconds.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  do {
    ASSERT_TRUE(same_bytes(read_as_a_cache(), written));
  } while (!validator.is_valid() && std::chrono::steady_clock::now() < deadline);
  EXPECT_TRUE(validator.is_valid());
}

}  // namespace
}  // namespace sluice::test
