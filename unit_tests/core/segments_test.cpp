#include <algorithm>
#include <numeric>
#include <random>

#include "memory/runtime.hpp"
#include "support/spaces.hpp"
#include "support/stripes.hpp"

namespace sluice::test {
namespace {

/// The position of one segment in a buffer and in the storage.
struct Piece {
  std::size_t place;
  std::size_t offset;
  std::size_t size;
};

class Scattered : public IoConfigTest {
 protected:
  static constexpr std::size_t room = 3 * mib;

  /// Returns pieces that overlap neither in memory nor in storage. The order differs between the
  /// two sides, and some pieces are adjacent.
  std::vector<Piece> scatter(std::size_t count, std::size_t unit) {
    std::vector<Piece> pieces(count);
    const std::size_t most = room / count / 2 / unit;
    for (Piece& one : pieces) one.size = random_() % (most + 1) * unit;
    for (std::size_t Piece::*side : {&Piece::place, &Piece::offset}) {
      std::size_t at = 0;
      for (Piece& one : pieces) {
        one.*side = at += random_() % 2 * (random_() % most) * unit;
        at += one.size;
      }
      std::ranges::shuffle(pieces, random_);
    }
    return pieces;
  }

  static std::vector<Segment> segments_of(const Buffer& buffer, const std::vector<Piece>& pieces) {
    std::vector<Segment> segments;
    segments.reserve(pieces.size());
    for (const Piece& one : pieces)
      segments.push_back({buffer.span(one.place, one.size), one.offset});
    return segments;
  }

  /// Reads and then writes scattered pieces, and compares all of memory and storage with a model.
  Receipt expect_moved(const Storage& storage, const std::function<Bytes()>& read_back,
                       std::size_t count, std::size_t unit, bool blocks) {
    SCOPED_TRACE(testing::Message() << count << " segments in units of " << unit);
    const std::vector<Piece> pieces = scatter(count, unit);
    Bytes memory = random_bytes(room, static_cast<unsigned>(random_()));
    const Buffer buffer = buffer_with(space(), memory);
    const std::vector<Segment> segments = segments_of(buffer, pieces);
    const Options tuned = options(blocks ? 0 : piece, blocks ? 0 : 3);
    const Receipt receipt = blocks ? read_segments({}, segments, storage, tuned)
                                   : read_segments_async({}, segments, storage, tuned).wait();
    std::size_t total = 0;
    for (const Piece& one : pieces) {
      memory.replace(one.place, one.size, stored_, one.offset, one.size);
      total += one.size;
    }
    EXPECT_TRUE(same_bytes(download(buffer), memory));
    EXPECT_EQ(receipt.bytes(), total);
    if (path() == Path::mapped) return receipt;

    memory = random_bytes(room, static_cast<unsigned>(random_()));
    upload(buffer, memory);
    EXPECT_EQ((blocks ? write_segments({}, storage, segments, tuned)
                      : write_segments_async({}, storage, segments, tuned).wait())
                  .bytes(),
              total);
    for (const Piece& one : pieces)
      stored_.replace(one.offset, one.size, memory, one.place, one.size);
    EXPECT_TRUE(same_bytes(read_back(), stored_));
    return receipt;
  }

  Bytes stored_ = random_bytes(room);
  std::mt19937_64 random_;
};

TEST_P(Scattered, SegmentsAreReadAndWrittenAndNothingElseIs) {
  const Storage storage = open(scratch_.file(stored_), Mode::update);
  const auto read_back = [&] { return contents_of(data_file()); };
  for (const bool blocks : {true, false}) {
    expect_moved(storage, read_back, 3, 1, blocks);
    expect_moved(storage, read_back, 70, 1, blocks);
    evict(data_file());
    const Receipt aligned = expect_moved(storage, read_back, 100, 4096, blocks);
    EXPECT_EQ(aligned.bounced_bytes(), 0);
    if (path() == Path::direct && !emulated()) {
      EXPECT_EQ(aligned.bytes(Route::staged), 0);
    }
  }
}

TEST_P(Scattered, ALongListOfSmallSegmentsLandsWhole) {
  if (path() != Path::automatic) return;
  constexpr std::size_t size = 12 * kib;
  const Storage storage = open(scratch_.file(stored_));
  Bytes memory(3 * room, 'g');
  const Buffer buffer = buffer_with(space(), memory);
  std::vector<Segment> segments;
  for (std::size_t place = 0; place + size <= memory.size(); place += size + 64) {
    segments.push_back({buffer.span(place, size), random_() % (room - size)});
    memory.replace(place, size, stored_, segments.back().offset, size);
  }
  read_segments({}, segments, storage, options(0, 4));
  EXPECT_TRUE(same_bytes(download(buffer), memory));
}

TEST_P(Scattered, SegmentsCrossStripes) {
  const StripeFiles members(scratch_, stored_, 3, std::max(16 * kib, detail::page_size()));
  const Storage storage =
      Storage::striped(members.names(emulated() ? 2 : 0), members.stripe, Mode::update);
  for (const std::size_t unit : {1, 4096})
    expect_moved(
        storage, [&] { return members.collect(); }, 20, unit, true);
}

TEST_P(Scattered, SegmentsUseARegistration) {
  const Storage storage = open(scratch_.file(stored_));
  const Registration held(storage, space());
  const Buffer buffer(space(), 2 * mib);
  const std::vector<Segment> segments{{buffer.span(mib, mib), 5}, {buffer.span(0, mib), mib + 9}};
  const Receipt receipt = read_segments({}, segments, storage, options());
  EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(mib + 9, mib) + stored_.substr(5, mib)));
  if (path() == Path::automatic && !emulated()) {
    EXPECT_EQ(receipt.route(), Route::mapped);
  }
}

TEST_P(Scattered, SegmentsMayShareTheirSource) {
  const Storage storage = open(scratch_.file(stored_), Mode::update);
  const Buffer buffer(space(), 300);
  read_segments({}, std::vector<Segment>{{buffer.span(0, 200), 7}, {buffer.span(200, 100), 50}},
                storage, options());
  const Bytes read = stored_.substr(7, 200) + stored_.substr(50, 100);
  EXPECT_TRUE(same_bytes(download(buffer), read));
  if (path() == Path::mapped) return;
  write_segments({}, storage, std::vector<ConstSegment>{{buffer, 300}, {buffer, 0}}, options());
  EXPECT_TRUE(same_bytes(contents_of(data_file()).substr(0, 600), read + read));
}

TEST_P(Scattered, BadSegmentsAreNamedBeforeAByteMoves) {
  const Storage storage = open(scratch_.file(stored_), Mode::update);
  const Buffer buffer = buffer_with(space(), Bytes(400, 'g'));
  const auto with_third = [&](Segment third) {
    return std::vector<Segment>{{buffer.span(0, 100), 0}, {buffer.span(100, 100), 1000}, third};
  };
  const auto refuses = [&](ErrorKind kind, const char* words, Segment third) {
    EXPECT_TRUE(
        fails_with(kind, words, [&] { read_segments({}, with_third(third), storage, options()); }));
    EXPECT_TRUE(fails_with(kind, words, [&] {
      read_segments_async({}, with_third(third), storage, options()).wait();
    }));
  };
  refuses(ErrorKind::invalid_argument, "segments 1 and 2 overlap in memory",
          {buffer.span(199, 5), 0});
  refuses(ErrorKind::out_of_range, "segment 2: cannot read 5 bytes",
          {buffer.span(300, 5), room - 4});
  refuses(ErrorKind::invalid_argument, "segment 2: offset",
          {buffer.span(300, 5), ~std::uint64_t{0}});
  refuses(ErrorKind::invalid_argument, "segment 2: the pointer", {{nullptr, 5, space()}, 0});
  EXPECT_TRUE(same_bytes(download(buffer), Bytes(400, 'g')));
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "segments 0 and 2 overlap in the storage", [&] {
        write_segments({}, storage, with_third({buffer.span(300, 5), 99}), options());
      }));
  EXPECT_TRUE(same_bytes(contents_of(data_file()), stored_));
  EXPECT_EQ(read_segments({}, {}, storage, options()).bytes(), 0);
}

TEST_P(Scattered, SegmentsMayLieInSeveralSpacesAndKeepTheirBuffers) {
  if (path() != Path::automatic) return;
  const Storage storage = open(scratch_.file(stored_));
  std::optional<Buffer> one(std::in_place, space(), mib);
  const Buffer other(space(), mib);
  const Buffer on_host(Space::host, 10);
  const ConstSpan kept = *one;
  Request request = read_segments_async(
      {}, std::vector<Segment>{{*one, 0}, {on_host, mib}, {other, mib + 10}}, storage);
  one.reset();
  while (!request.test()) {
  }
  EXPECT_TRUE(same_bytes(download(kept) + download(on_host) + download(other),
                         stored_.substr(0, 2 * mib + 10)));
  EXPECT_EQ(request.wait().bytes(), 2 * mib + 10);
}

SLUICE_ON_EVERY_BACKEND(Scattered, read_configs);

TEST(ManySegments, AreSortedAndCheckedWhateverTheirOrder) {
  constexpr std::size_t count = 50'000;
  const Scratch scratch;
  const Bytes stored = random_bytes(count * 8);
  const Storage storage(scratch.file(stored));
  const Buffer buffer(Space::host, stored.size());
  std::vector<Segment> segments;
  segments.reserve(count + 1);
  for (std::size_t i = 0; i < count; ++i) segments.push_back({buffer.span(i * 8, 8), i * 8});
  std::ranges::shuffle(segments, std::mt19937(1));
  read_segments({}, segments, storage);
  EXPECT_TRUE(same_bytes(download(buffer), stored));
  segments.push_back(segments[1234]);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "segments 1234 and 50000 overlap",
                         [&] { read_segments({}, segments, storage); }));
}

TEST(ManySegments, LeaveZerosInTheGapsOfANewStripeSet) {
  const Scratch scratch;
  const std::size_t far = 5 * detail::page_size() - 480;
  const Storage storage = Storage::striped(
      {scratch.path("a"), scratch.path("b"), scratch.path("c")}, detail::page_size(), Mode::create);
  const Buffer word = buffer_with(Space::host, "word");
  write_segments({}, storage, std::vector<ConstSegment>{{word, far}, {word, 0}});
  const Buffer all(Space::host, storage.size());
  read(all, storage);
  EXPECT_TRUE(same_bytes(download(all), "word" + Bytes(far - 4, '\0') + "word"));
}

}  // namespace
}  // namespace sluice::test
