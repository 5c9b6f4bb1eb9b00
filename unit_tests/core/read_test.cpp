#include <fstream>
#include <limits>

#include "memory/runtime.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

constexpr std::size_t guard = 4096;

class Read : public IoConfigTest {
 protected:
  void expect_exact(const Storage& storage, const Bytes& stored, std::size_t size,
                    std::size_t offset, std::size_t shift, const Options& settings) {
    SCOPED_TRACE(testing::Message() << size << " bytes at " << offset << ", shifted by " << shift);
    Bytes expected(guard + shift + size + guard, '\x5a');
    if (buffer_.size() < expected.size()) buffer_ = Buffer(space(), 2 * expected.size());
    const Span around = buffer_.span(0, expected.size());
    upload(around, expected);
    const Receipt receipt = read(buffer_.span(guard + shift, size), storage, offset, settings);
    EXPECT_EQ(receipt.bytes(), size);
    EXPECT_TRUE(
        same_bytes(download(around), expected.replace(guard + shift, size, stored, offset, size)));
  }

  Buffer buffer_{Space::host, 0};
};

TEST_P(Read, GivesExactBytesAtAnySizeAndAlignmentAndLeavesTheNeighbours) {
  const Bytes stored = random_bytes(6 * piece + 123);
  const Storage storage = open(scratch_.file(stored));
  for (const std::size_t size : {0UL, 1UL, 511UL, 512UL, 513UL, 4095UL, 4096UL, 4097UL, piece - 1,
                                 piece, piece + 1, 5 * piece + 7}) {
    for (const std::size_t offset : {0UL, 1UL, 512UL, 4095UL, stored.size() - size}) {
      for (const std::size_t shift : {0UL, 1UL, 4095UL}) {
        expect_exact(storage, stored, size, offset, shift, options(piece));
      }
    }
  }
}

TEST_P(Read, GivesExactBytesWhenItsBuffersAreReusedManyTimes) {
  const Bytes stored = random_bytes(9 * mib + 5);
  const Storage storage = open(scratch_.file(stored));
  for (const Options& settings : {options(), options(piece, 1, 1), options(piece, 5, 2),
                                  options(piece, 9), options(100'000, 3, 7)}) {
    expect_exact(storage, stored, stored.size() - 3, 3, 3, settings);
  }
}

TEST_P(Read, ReportsTheRouteThatItTook) {
  const Buffer buffer(space(), mib);
  const Receipt receipt = read(buffer, open(scratch_.file(random_bytes(mib))), 0, options());
  const Route route = receipt.route().value();
  EXPECT_EQ(receipt.bytes(route), mib);
  EXPECT_EQ(receipt.bounced_bytes(), 0);
  if (emulated()) {
    EXPECT_EQ(route, Route::emulated);
    EXPECT_EQ(receipt.uncached_bytes(), 0);
    return;
  }
  const bool uncached = path() == Path::direct || GetParam().page_cache == PageCache::bypass;
  EXPECT_EQ(receipt.uncached_bytes(), uncached ? mib : 0);
  switch (path()) {
    case Path::automatic:
      EXPECT_EQ(route, detail::is_host_memory(space()) ? Route::naive : Route::staged);
      break;
    case Path::direct: EXPECT_EQ(route, Route::o_direct); break;
    case Path::cufile:
      EXPECT_TRUE(route == Route::cufile_compat || route == Route::cufile_unknown ||
                  route == Route::gds);
      break;
    default: EXPECT_EQ(to_string(route), to_string(path()));
  }
}

TEST_P(Read, PastTheEndNamesBothSizesAndTouchesNothing) {
  const Storage storage = open(scratch_.file(random_bytes(10'000)));
  const Buffer buffer = buffer_with(space(), Bytes(8192, 'x'));
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range,
                         "8192 bytes at offset 4096 of " + storage.name() + ": it holds only 10000",
                         [&] { read(buffer, storage, 4096, options()); }));
  EXPECT_TRUE(same_bytes(download(buffer), Bytes(8192, 'x')));
}

TEST_P(Read, RefusesAnOffsetThatOverflows) {
  const Storage storage = open(scratch_.file("data"));
  const Buffer buffer(space(), 2);
  for (const std::uint64_t offset :
       {std::numeric_limits<std::uint64_t>::max(), (std::uint64_t{1} << 63) - 1}) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "overflows",
                           [&] { read(buffer, storage, offset, options()); }));
  }
}

TEST_P(Read, ReachesBeyondFourGibibytes) {
  const Bytes tail = random_bytes(300'000);
  const std::uint64_t offset = 4 * gib + 4096 + 17;
  std::ofstream(scratch_.path("sparse")).seekp(offset) << tail;
  const Buffer buffer(space(), tail.size());
  read(buffer, open(scratch_.path("sparse")), offset, options());
  EXPECT_TRUE(same_bytes(download(buffer), tail));
}

TEST_P(Read, NeverGivesStaleBytesAfterTheFileChanges) {
  const std::string name = scratch_.file(random_bytes(piece, 1));
  const Storage storage = open(name);
  const Buffer buffer(space(), piece);
  const auto read_all = [&] { read(buffer, storage, 0, options()); };
  read_all();

  put_file(name, random_bytes(piece, 2));
  read_all();
  EXPECT_TRUE(same_bytes(download(buffer), random_bytes(piece, 2)));

  std::filesystem::resize_file(name, piece / 2);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "only 32768", read_all));

  // An emulated controller keeps using the file that it opened, even if the file is replaced.
  if (emulated()) return;
  std::filesystem::rename(name, scratch_.path("backup"));
  put_file(name, random_bytes(piece, 3));
  EXPECT_TRUE(fails_with(ErrorKind::replaced, "open it again", read_all));
}

SLUICE_ON_EVERY_BACKEND(Read, read_configs);

using Choice = IoConfigTest;

TEST_P(Choice, ANamedPathIsNeverSwappedForAnother) {
  const Storage storage(scratch_.file(random_bytes(8192)), Mode::update);
  const Buffer buffer(space(), 8192);
  const auto expect_refused = [&](Path path, Direction direction, const std::string& reason) {
    EXPECT_NE(storage.why_unavailable(path, space(), direction).value_or("").find(reason),
              std::string::npos);
    EXPECT_TRUE(fails_with(ErrorKind::unavailable, reason, [&] {
      direction == Direction::read ? read(buffer, storage, 0, {path})
                                   : write(storage, buffer, 0, {path});
    }));
  };
  expect_refused(Path::mapped, Direction::write, "only reads");
  if (!detail::is_host_memory(space()))
    expect_refused(Path::direct, Direction::read, "host and pinned");
  if (backend_of(space()) != Backend::cuda)
    expect_refused(Path::cufile, Direction::read, "CUDA spaces");
}

TEST_P(Choice, AutoBypassesThePageCacheOnlyForWhatIsNotInIt) {
  const Bytes stored = random_bytes(16 * mib);
  const Storage storage(scratch_.file(stored));
  if (const auto reason = storage.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  const Buffer buffer(space(), stored.size());
  EXPECT_EQ(read(buffer, storage).uncached_bytes(), 0);

  evict(storage.name());
  upload(buffer, Bytes(stored.size(), 'x'));
  const Receipt cold = read(buffer, storage);
  EXPECT_TRUE(same_bytes(download(buffer), stored));
  EXPECT_EQ(cold.uncached_bytes(), stored.size());
  EXPECT_EQ(cold.route(), detail::is_host_memory(space()) ? Route::o_direct : Route::staged);

  EXPECT_EQ(read(buffer, storage, 0, {.page_cache = PageCache::use}).uncached_bytes(), 0);
}

TEST_P(Choice, APointerAloneIsPlacedInItsSpace) {
  const Buffer buffer(space(), 100);
  EXPECT_EQ(space_of(buffer.data() + 50), space());
  read({buffer.data(), 4}, Storage(scratch_.file("data")));
  EXPECT_EQ(download(buffer.span(0, 4)), "data");
  if (space() == Space::host) return;
  Bytes ordinary(4, 'x');
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "but it is host memory", [&] {
    read({ordinary.data(), 4, space()}, Storage(scratch_.path("data")));
  }));
}

SLUICE_ON_EVERY_BACKEND(Choice, spaces_of);

TEST(Direct, CountsWhatItHasToBounce) {
  const Scratch scratch;
  const Storage storage(scratch.file(random_bytes(mib)));
  if (const auto reason = storage.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  const Buffer buffer(Space::host, mib);

  const Receipt edges = read(buffer.span(4095, 8194), storage, 4095, {Path::direct});
  EXPECT_EQ(edges.bytes(Route::o_direct), 8192);
  EXPECT_EQ(edges.bytes(Route::staged), 2);
  EXPECT_EQ(edges.bounced_bytes(), 2);

  const Receipt shifted = read(buffer.span(1, 8192), storage, 0, {Path::direct});
  EXPECT_EQ(shifted.bytes(Route::o_direct), 0);
  EXPECT_EQ(shifted.bounced_bytes(), 8192);
  EXPECT_EQ(shifted.route(), Route::staged);
}

TEST(Limits, SettingsOutsideThemAreRefused) {
  const Scratch scratch;
  const Storage storage(scratch.file("data"));
  const Buffer buffer(Space::host, 4);
  const auto refused = [&](const Options& options, const char* word) {
    return fails_with(ErrorKind::invalid_argument, word,
                      [&] { read(buffer, storage, 0, options); });
  };
  EXPECT_TRUE(refused({.threads = max_threads + 1}, "threads"));
  EXPECT_TRUE(refused({.depth = max_depth + 1}, "depth"));
  EXPECT_TRUE(refused({.piece = min_piece - 1}, "piece"));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "null", [&] {
    read({nullptr, 4, Space::host}, storage);
  }));
}

using Huge = IoConfigTest;

TEST_P(Huge, OneRequestMovesMoreThanFourGibibytes) {
  if (SimulatedGpu::get() != nullptr) GTEST_SKIP() << "the simulated GPU is small";
  const Bytes mark = random_bytes(8192);
  const std::size_t size = 4 * gib + mark.size();
  const std::array<std::size_t, 3> places{0, 2 * gib - 4096 - 100, 4 * gib};
  {
    std::ofstream sparse(scratch_.path("sparse"));
    for (const std::size_t place : places) sparse.seekp(static_cast<std::streamoff>(place)) << mark;
  }
  const Buffer buffer(space(), size);
  EXPECT_EQ(read(buffer, Storage(scratch_.path("sparse")), 0, options()).bytes(), size);
  for (const std::size_t place : places) {
    EXPECT_TRUE(same_bytes(download(buffer.span(place, mark.size())), mark)) << place;
  }
  EXPECT_LE(pinned_bytes(), default_pinned_limit);
}

std::vector<IoConfig> huge_configs(Backend backend) {
  const Space space = detail::space_with(backend, MemoryKind::device);
  if (backend == Backend::host) return {{space, Path::naive}, {space, Path::direct}};
  return {{space, Path::automatic}, {space, Path::mapped}};
}

SLUICE_ON_EVERY_BACKEND(Huge, huge_configs);

}  // namespace
}  // namespace sluice::test
