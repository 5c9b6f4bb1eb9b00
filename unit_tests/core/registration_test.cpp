#include "memory/runtime.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

class Held : public WayTest {
 protected:
  void SetUp() override {
    WayTest::SetUp();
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

SLUICE_ON_EVERY_BACKEND(Held, spaces_of);

}  // namespace
}  // namespace sluice::test
