#include <fstream>

#include "support/spaces.hpp"

namespace sluice::test {
namespace {

class Write : public IoConfigTest {
 protected:
  /// A file grows when it is written to, but a controller's size is fixed.
  static Storage open_to_hold(const std::string& file, std::uint64_t size) {
    if (emulated()) std::filesystem::resize_file(file, size);
    return open(file, Mode::update);
  }
};

TEST_P(Write, ChangesExactlyItsBytesAtAnySizeAndAlignment) {
  Bytes model = random_bytes(4 * piece + 123);
  const Storage storage = open(scratch_.file(model), Mode::update);
  const Bytes fresh = random_bytes(4 * piece, 2);
  const Buffer buffer = buffer_with(space(), fresh);
  std::size_t page = 0;
  for (const std::size_t size : {0UL, 1UL, 511UL, 513UL, 4095UL, 4096UL, 4097UL, piece - 1, piece,
                                 piece + 1, 3 * piece + 7}) {
    for (const std::size_t offset : {0UL, 1UL, 512UL, 4095UL}) {
      for (const std::size_t shift : {0UL, 1UL, 4095UL}) {
        const std::size_t from = ++page % 8 * 4096 + shift;
        EXPECT_EQ(write(storage, buffer.span(from, size), offset, options(piece)).bytes(), size);
        model.replace(offset, size, fresh, from, size);
        ASSERT_TRUE(same_bytes(contents_of(data_file()), model))
            << size << " bytes at " << offset << ", shifted by " << shift;
      }
    }
  }
}

TEST_P(Write, LeavesAFileOfTheExactSize) {
  const Bytes fresh = random_bytes(5 * mib + 77);
  const Buffer buffer = buffer_with(space(), fresh);
  for (const Options& settings : {options(), options(piece, 3, 2)}) {
    const Storage storage = open_to_hold(scratch_.file("head"), 8192 + fresh.size());
    write(storage, buffer, 8192, settings);
    storage.sync();
    EXPECT_TRUE(same_bytes(contents_of(data_file()), "head" + Bytes(8188, '\0') + fresh));
  }
}

TEST_P(Write, ReachesBeyondFourGibibytes) {
  const Bytes fresh = random_bytes(20'000);
  const std::uint64_t offset = 4 * gib + 4096;
  const Storage storage = open_to_hold(scratch_.file(""), offset + fresh.size());
  write(storage, buffer_with(space(), fresh), offset, options());
  EXPECT_EQ(storage.size(), offset + fresh.size());
  Bytes found(fresh.size(), '\0');
  std::ifstream(data_file()).seekg(offset).read(found.data(), 20'000);
  EXPECT_TRUE(same_bytes(found, fresh));
}

TEST_P(Write, NeighboursThatShareBlocksLoseNothing) {
  if (path() == Path::cufile) GTEST_SKIP() << "cuFile does its own read-modify-write";
  constexpr std::size_t share = 3 * 4096 + 1000;
  constexpr std::size_t writers = 4;
  const Storage storage = open(scratch_.file(Bytes(writers * share, '\0')), Mode::update);
  const Buffer buffer(space(), writers * share);
  for (unsigned round = 0; round < 20; ++round) {
    const Bytes fresh = random_bytes(buffer.size(), round);
    upload(buffer, fresh);
    std::vector<Request> requests;
    for (std::size_t at = 0; at < buffer.size(); at += share) {
      requests.push_back(write_async({}, storage, buffer.span(at, share), at, options()));
    }
    EXPECT_EQ(wait_all(requests).bytes(), buffer.size());
    ASSERT_TRUE(same_bytes(contents_of(data_file()), fresh)) << "round " << round;
  }
}

TEST_P(Write, ReplacesAFileOnlyAtCommit) {
  if (emulated()) GTEST_SKIP() << "only a file can be replaced";
  const Bytes fresh = random_bytes(5 * mib + 1);
  const Storage storage = open(scratch_.file("old"), Mode::replace);
  write(storage, buffer_with(space(), fresh), 0, options());
  EXPECT_EQ(contents_of(data_file()), "old");
  storage.commit();
  EXPECT_TRUE(same_bytes(contents_of(data_file()), fresh));
  EXPECT_EQ(entries_in(scratch_.directory()), 1);
}

SLUICE_ON_EVERY_BACKEND(Write, write_configs);

}  // namespace
}  // namespace sluice::test
