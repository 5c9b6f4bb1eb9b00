#include <sys/mman.h>

#include <list>

#include "memory/pages.hpp"
#include "memory/runtime.hpp"
#include "storage/range_registry.hpp"
#include "support/rng.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

class Held : public IoConfigTest {
 protected:
  void SetUp() override {
    IoConfigTest::SetUp();
    if (IsSkipped()) return;
    if (const auto reason = storage_.why_unavailable(Path::mapped, space()))
      GTEST_SKIP() << *reason;
  }

  const Bytes stored_ = random_bytes(3 * mib + 11);
  const Storage storage_{scratch_.file(stored_), Mode::update};
};

TEST_P(Held, AutoUsesAMappingForJustAsLongAsItIsKeptAndJustInsideIt) {
  const Buffer buffer(space(), mib);
  const auto route_at = [&](std::size_t offset) {
    const Receipt receipt = read(buffer, storage_, offset);
    EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(offset, mib)));
    return receipt.route();
  };
  {
    const Registration held(storage_, space(), 5000, 2 * mib);
    EXPECT_EQ(route_at(5000), Route::mapped);
    EXPECT_EQ(route_at(5000 + mib), Route::mapped);
    EXPECT_NE(route_at(4999), Route::mapped);
    EXPECT_NE(route_at(5001 + mib), Route::mapped);
  }
  EXPECT_NE(route_at(5000), Route::mapped);
}

TEST_P(Held, MappingsMayOverlapAndCountAgainstNoCap) {
  const std::size_t pinned_before = pinned_bytes();
  const Registration first(storage_, space());
  const Registration second(storage_, space());
  EXPECT_EQ(pinned_bytes(), pinned_before);
  const Buffer buffer(space(), stored_.size());
  read(buffer, storage_, 0, {Path::mapped});
  EXPECT_TRUE(same_bytes(download(buffer), stored_));
}

TEST_P(Held, AMappingSeesItsOwnStoragesWrites) {
  const Registration held(storage_, space());
  const Bytes fresh = random_bytes(mib, 2);
  const Buffer source = buffer_with(Space::host, fresh);
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "stale",
                         [&] { write(storage_, source, 0, {Path::direct}); }));
  write(storage_, source);
  const Buffer buffer(space(), mib);
  EXPECT_EQ(read(buffer, storage_).route(), Route::mapped);
  EXPECT_TRUE(same_bytes(download(buffer), fresh));
}

TEST_P(Held, AMappingPastTheEndIsRefused) {
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "it holds only",
                         [&] { const Registration held(storage_, space(), 1, stored_.size()); }));
}

TEST_P(Held, ABufferServesRequestsAnywhereInsideIt) {
  const Path path = detail::is_host_memory(space()) ? Path::direct : Path::cufile;
  if (const auto reason = storage_.why_unavailable(path, space())) GTEST_SKIP() << *reason;
  if (detail::kind_of(space()) == detail::MemoryKind::managed)
    GTEST_SKIP() << "cuFile registers no managed memory";
  const Buffer buffer(space(), 2 * mib);
  const Registration held(storage_, buffer);
  read(buffer.span(8192, mib), storage_, 4096, {path});
  EXPECT_TRUE(same_bytes(download(buffer.span(8192, mib)), stored_.substr(4096, mib)));
  write(storage_, buffer.span(8192, mib), 0, {path});
  EXPECT_TRUE(
      same_bytes(contents_of(storage_.name()), stored_.substr(4096, mib) + stored_.substr(mib)));
}

TEST_P(Held, ABuffersMemoryStaysForAsLongAsItsRegistrationOrARequest) {
  if (!detail::is_host_memory(space())) GTEST_SKIP() << "the test looks at the memory itself";
  if (const auto reason = storage_.why_unavailable(Path::direct, space())) GTEST_SKIP() << *reason;
  Buffer buffer(space(), mib);
  const Span former = buffer.span(4096, 8192);
  std::optional<Registration> held(std::in_place, storage_, former);
  buffer = Buffer(space(), 0);
  buffer = Buffer(space(), mib);
  read(buffer.span(4096, 8192), storage_, 0, {Path::direct});
  EXPECT_TRUE(same_bytes(download(buffer.span(4096, 8192)), stored_.substr(0, 8192)));

  Request request = read_async({}, former, storage_, 4096, {Path::direct});
  held.reset();
  drain_requests();
  EXPECT_TRUE(same_bytes(download(former), stored_.substr(4096, 8192)));
  request.wait();
  EXPECT_EQ(detail::buffer_around(former), nullptr);
}

TEST(Registrations, OfMemoryThatWasMappedAgainDoNotMisleadAuto) {
  const Scratch scratch;
  const Bytes stored = random_bytes(8 * mib);
  const Storage storage(scratch.file(stored));
  if (const auto reason = storage.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  const detail::Pages pages = detail::Pages::anonymous(stored.size());
  const Span memory(pages.data(), pages.size(), Space::host);
  const Registration held(storage, memory);
  ASSERT_NE(mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
            MAP_FAILED);
  evict(storage.name());
  EXPECT_GT(read(memory, storage).uncached_bytes(), 0);
  EXPECT_TRUE(same_bytes(download(memory), stored));
}

TEST(Registrations, AreFoundAmongManyThatOverlap) {
  struct Hold {
    detail::Extent extent;
  };
  using RangeRegistry = detail::RangeRegistry<Hold>;
  Rng rng;
  RangeRegistry holds;
  std::list<RangeRegistry::Entry> entries;
  std::vector<detail::Extent> all;
  const auto any_range = [&] {
    return detail::Extent{rng.below(mib), 1 + rng.below(std::uint64_t{2} << rng.below(16))};
  };
  while (all.size() < 500)
    entries.emplace_back(holds, std::make_shared<const Hold>(Hold{all.emplace_back(any_range())}));
  for (int tries = 0; tries < 5000; ++tries) {
    const detail::Extent range = any_range();
    const auto found = holds.find(range, [](const Hold&) { return true; });
    const auto contains_it = [&](detail::Extent one) { return one.contains(range); };
    ASSERT_EQ(found != nullptr, std::any_of(all.begin(), all.end(), contains_it));
    ASSERT_TRUE(!found || contains_it(found->extent));
  }
  entries.clear();
  EXPECT_TRUE(holds.is_empty());
}

SLUICE_ON_EVERY_BACKEND(Held, spaces_of);

}  // namespace
}  // namespace sluice::test
