// End-to-end tests from sluice::read and sluice::write, through the module, to the exporter's
// memory.

#include <array>

#include <sluice/core.hpp>

#include "base/sizes.hpp"
#include "guest/kmod/machine.hpp"
#include "guest/kmod/peer_gpu.hpp"

namespace sluice::test {
namespace {

constexpr Options direct{.path = Path::direct};

struct Drive {
  std::string image;
  std::string target;
  std::size_t block;
};

/// The first drive takes at most 16 KiB per command. The second needs chained PRP lists.
const std::array<Drive, 2> drives{
    {{"a3", "nvme:" + controller_a + "/3", 4096}, {"b1", "nvme:" + controller_b, 512}}};

struct Move {
  /// The offset from the start of an exporter page.
  std::size_t within;
  std::uint64_t offset;
  std::size_t size;

  /// The bytes that must move without staging: the whole blocks, if their memory is 4-byte aligned.
  [[nodiscard]] std::size_t body(std::size_t block) const {
    const std::uint64_t first = detail::round_up(offset, block);
    const std::uint64_t end = detail::round_down(offset + size, block);
    return end > first && (within + first - offset) % 4 == 0 ? end - first : 0;
  }
};

constexpr std::array<Move, 7> moves{{{0, 0, page},
                                     {0, megabyte, 2 * megabyte + 3 * page},
                                     {5 * page, 3 * page, 200 * 1024},
                                     {128, 8 * page, 2 * EXPORTER_PAGE},
                                     {EXPORTER_PAGE - 4, page, 2 * page},
                                     {3 * page + 777, 777, 300001},
                                     {1, page, 3 * page}}};

/// Calls `visit(offset in the BAR, bytes before, bytes)` for each part of the verified memory.
template <class Visit>
void for_each_part(std::size_t start, std::size_t size, Visit visit) {
  for (std::size_t done = 0; done < size;) {
    const std::uint64_t address = PeerGpu::verified_offset + start + done;
    const std::size_t part =
        std::min<std::size_t>(size - done, EXPORTER_PAGE - address % EXPORTER_PAGE);
    visit(EXPORTER_BAR_OFFSET(address), done, part);
    done += part;
  }
}

/// Performs each move on each drive, in separate ranges of the verified memory from `start` on.
template <class Transfer>
void for_each_move(std::size_t start, Transfer transfer) {
  PeerGpu::get().verify_next = true;
  const Buffer memory(Space::cuda, EXPORTER_BYTES - PeerGpu::verified_offset);
  for (const Drive& drive : drives) {
    const Storage storage(drive.target, Mode::update);
    for (const Move& move : moves) {
      SCOPED_TRACE(drive.image + ", " + std::to_string(move.size) + " bytes");
      start += move.within;
      const Receipt receipt = transfer(drive, storage, move, memory.span(start, move.size), start);
      EXPECT_EQ(receipt.bytes(Route::p2p), move.body(drive.block));
      EXPECT_EQ(receipt.bytes(Route::staged), move.size - move.body(drive.block));
      EXPECT_EQ(receipt.bounced_bytes(), receipt.bytes(Route::staged));
      start = detail::round_up(start + move.size + 1, EXPORTER_PAGE);
    }
  }
}

// All the rest of the verified memory and of the images serves as guard bytes.
TEST(PeerToPeer, Reads) {
  for_each_move(EXPORTER_PAGE, [](const Drive& drive, const Storage& storage, const Move& move,
                                  Span memory, std::size_t start) {
    const Bytes stored = expected(drive.image, move.offset, move.size);
    for_each_part(start, move.size, [&](std::uint64_t in_bar, std::size_t done, std::size_t size) {
      record("peer", in_bar, stored.substr(done, size));
    });
    const Receipt receipt = read(memory, storage, move.offset, direct);
    EXPECT_TRUE(same_bytes(bytes_at(PeerGpu::get().window_on(memory.data()), move.size), stored));
    return receipt;
  });
}

TEST(PeerToPeer, Writes) {
  constexpr std::size_t untouched_by_reads = 8 * megabyte;
  std::uint64_t base = 0;
  for_each_move(untouched_by_reads, [&](const Drive& drive, const Storage& storage,
                                        const Move& move, Span memory, std::size_t start) {
    // No two transfers overlap, so the images show all of them at the end.
    base = detail::round_up(base, page) + page;
    const std::uint64_t offset = base + move.offset;
    base = offset + move.size;
    for_each_part(start, move.size, [&](std::uint64_t in_bar, std::size_t done, std::size_t size) {
      record(drive.image, offset + done, expected("peer", in_bar, size));
    });
    return write(storage, memory, offset, direct);
  });
}

class Routes : public testing::Test {
 protected:
  /// The size is large enough for `auto` to choose `direct`.
  static constexpr std::size_t size = 4 * megabyte;

  /// Reads into fresh memory, and checks the bytes and their guards.
  std::optional<Route> route_of(Path path, Space space = Space::cuda) {
    const Bytes guard(page, 'g');
    const Buffer memory(space, size + 2 * page);
    std::byte* const window = gpu_.window_on(memory.data());
    std::fill_n(window, memory.size(), std::byte{'g'});
    const Receipt receipt = read(memory.span(page, size), drive_, 0, {.path = path});
    EXPECT_TRUE(same_bytes(bytes_at(window, memory.size()), guard + stored_ + guard));
    EXPECT_EQ(receipt.bytes(receipt.route().value()), size);
    return receipt.route();
  }

  void expect_only_staging(const std::string& reason, Space space = Space::cuda) {
    EXPECT_TRUE(fails_with(ErrorKind::unavailable, reason, [&] { route_of(Path::direct, space); }));
    EXPECT_EQ(route_of(Path::automatic, space), Route::staged);
  }

  PeerGpu& gpu_ = PeerGpu::get();
  const Storage drive_{"nvme:" + controller_b};
  const Bytes stored_ = expected("b1", 0, size);
};

TEST_F(Routes, AreP2pOnlyIfEveryPageIsADevices) {
  EXPECT_EQ(route_of(Path::automatic), Route::p2p);
  gpu_.mode = EXPORTER_SYSTEM;
  EXPECT_EQ(route_of(Path::direct), Route::dma);
  gpu_.mode = EXPORTER_MIXED;
  EXPECT_EQ(route_of(Path::direct), Route::dma);
  EXPECT_EQ(route_of(Path::direct, Space::cuda_pinned), Route::dma);
}

TEST_F(Routes, DmaThatGoesAstrayFailsTheProof) {
  gpu_.mode = EXPORTER_ASTRAY;
  EXPECT_TRUE(
      fails_with(ErrorKind::wrong_bytes, "DMA never arrived", [&] { route_of(Path::direct); }));
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "ACS", [&] { route_of(Path::automatic); }));
  EXPECT_EQ(route_of(Path::staged), Route::staged);
}

TEST_F(Routes, MemoryThatCannotBeReachedIsStaged) {
  expect_only_staging("managed", Space::cuda_managed);
  gpu_.mode = EXPORTER_REFUSES_MAP;
  expect_only_staging("does not let " + controller_b + " reach");
  gpu_.exports = false;
  expect_only_staging("cannot export");
}

}  // namespace
}  // namespace sluice::test
