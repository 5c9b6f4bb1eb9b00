// Tests the `direct` path into device memory, with the simulated GPU and a software controller that
// can reach that memory.

#include "device_io/kernel_session.hpp"
#include "nvme/rig.hpp"
#include "nvme/thread_team.hpp"
#include "support/simulated_gpu.hpp"

namespace sluice::test {
namespace {

class PeerController : public nvme::SoftwareController {
 public:
  using SoftwareController::SoftwareController;

  [[nodiscard]] bool reaches_devices() const override { return true; }

  nvme::DmaMapping map_device(const detail::ExportedMemory& memory, detail::Access) override {
    const std::uint64_t start =
        astray ? detail::address_of(elsewhere.data()) : memory.dma_buf.offset;
    std::vector<std::uint64_t> pages;
    for (std::uint64_t at = 0; at < memory.pages.size; at += 4096) pages.push_back(start + at);
    ++mappings;
    return {memory.pages.offset, std::move(pages), {}, in_device};
  }

  bool astray = false;
  bool in_device = true;
  int mappings = 0;
  Buffer elsewhere{Space::host, mib};
};

class SimulatedPeer : public testing::Test {
 protected:
  void SetUp() override {
    if (SimulatedGpu::get() == nullptr) GTEST_SKIP() << "needs --simulated-gpu";
    SimulatedGpu::get()->exports = true;
    SimulatedGpu::get()->exports_migrate = false;
  }

  Rig<PeerController> rig_{{.scatters_pages = true}, 6 * mib};
  Bytes& stored_ = rig_.medium->bytes;
};

TEST_F(SimulatedPeer, WholeBlocksGoInPlaceAndEdgesAreBounced) {
  for (const std::size_t shift : {0, 128, 65536 - 4}) {
    Bytes expected(2 * mib, 'g');
    const Buffer buffer = buffer_with(Space::cuda, expected);
    const Span memory = buffer.span(shift, mib + 100);
    Receipt receipt = rig_.move(Direction::read, memory, 500);
    EXPECT_TRUE(
        same_bytes(download(buffer), expected.replace(shift, mib + 100, stored_, 500, mib + 100)));
    EXPECT_EQ(receipt.bytes(Route::p2p), mib);
    EXPECT_EQ(receipt.bounced_bytes(), 100);

    Bytes after = stored_;
    receipt = rig_.move(Direction::write, memory, 2 * mib + 508);
    EXPECT_TRUE(
        same_bytes(stored_, after.replace(2 * mib + 508, mib + 100, stored_, 500, mib + 100)));
    EXPECT_EQ(receipt.bytes(Route::p2p), mib);
  }
}

TEST_F(SimulatedPeer, MemoryThatWasMovedToTheHostIsNotCalledPeerToPeer) {
  rig_.software->in_device = false;
  const Buffer buffer(Space::cuda, mib);
  EXPECT_EQ(rig_.move(Direction::read, buffer, 0).bytes(Route::p2p), 0);
  EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(0, mib)));
}

TEST_F(SimulatedPeer, MemoryThatAnExportWouldMoveIsExportedOnlyOnRequest) {
  SimulatedGpu::get()->exports_migrate = true;
  const Buffer buffer(Space::cuda, 6 * mib);
  for (const Direction direction : {Direction::read, Direction::write})
    EXPECT_EQ(rig_.move(direction, buffer, 0, {}).bytes(Route::p2p), 0);
  EXPECT_TRUE(same_bytes(download(buffer), stored_));
  EXPECT_EQ(rig_.software->mappings, 0);

  EXPECT_EQ(rig_.move(Direction::read, buffer, 0, {Path::direct}).route(), Route::p2p);
  const Registration held(Storage(rig_.state), buffer);
  EXPECT_EQ(rig_.move(Direction::read, buffer, 0, {}).route(), Route::p2p);
}

TEST_F(SimulatedPeer, AFailedProofIsReportedAndNotTriedAgain) {
  rig_.software->astray = true;
  const Bytes original = stored_;
  const Buffer buffer(Space::cuda, mib);
  for (const Direction direction : {Direction::write, Direction::read}) {
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "never arrived: the GPU's memory still holds",
                           [&] { rig_.move(direction, buffer, 0); }));
  }
  EXPECT_EQ(rig_.software->mappings, 1);
  EXPECT_TRUE(same_bytes(stored_, original));
  rig_.move(Direction::read, buffer, 0, {Path::staged});
  EXPECT_TRUE(same_bytes(download(buffer), original.substr(0, mib)));
}

TEST_F(SimulatedPeer, AFirstWriteOfOtherBytesStopsEarlyAndEndsAllTrust) {
  const Buffer buffer(Space::cuda, mib);
  rig_.move(Direction::read, buffer, 0);
  rig_.software->astray = true;
  const auto held = std::make_shared<detail::BufferRegistration>(
      detail::BufferRegistration{{detail::address_of(buffer.data()), mib},
                                 true,
                                 rig_.state->volume.prepare(buffer, detail::Access::read_write),
                                 {}});
  const detail::RangeRegistry<detail::BufferRegistration>::Entry entry(rig_.state->own->buffers,
                                                                       held);
  Bytes expected = stored_;
  for (const auto& [direction, offset] :
       {std::pair(Direction::write, mib), {Direction::write, 3 * mib}, {Direction::read, 0}}) {
    const auto moving = [&, config = direction, at = offset] { rig_.move(config, buffer, at); };
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "are not the GPU's", moving));
  }
  EXPECT_TRUE(same_bytes(stored_, expected.replace(mib, 16 * kib, 16 * kib, '\0')));
}

TEST_F(SimulatedPeer, ATrialInSystemMemoryProvesNothingOfTheDevice) {
  const Buffer buffer(Space::cuda, mib);
  rig_.software->in_device = false;
  rig_.move(Direction::read, buffer, 0);
  rig_.software->in_device = rig_.software->astray = true;
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "never arrived",
                         [&] { rig_.move(Direction::read, buffer, 0); }));
}

TEST_F(SimulatedPeer, TeamsWriteInPlaceOnlyOnceTheHostHasProvenIt) {
  const Buffer buffer(Space::cuda, mib);
  detail::KernelSession session(rig_.state, {}, buffer, true, {.rings = 1});
  EXPECT_FALSE(session.begin().writes_in_place);
  rig_.move(Direction::write, buffer, 0);
  EXPECT_TRUE(session.begin().writes_in_place);
}

TEST_F(SimulatedPeer, ATeamFollowsEachRoundWithAReadThatOrdersItsData) {
  const Buffer buffer(Space::cuda, 16 * kib);
  detail::KernelSession session(rig_.state, {}, buffer, true, {.rings = 1});
  const std::uint64_t before = rig_.software->io_commands_served();
  ThreadTeam::run(session.begin(), 1, 4, [&](ThreadTeam::Io& io, auto, auto rank) {
    EXPECT_EQ(
        io.submit({buffer.data() + rank * 4096, 4096, 512 + rank * 4096}, true, false).status(),
        KernelStatus::ok);
  });
  EXPECT_EQ(session.collect().bytes(Route::p2p), 16 * kib);
  EXPECT_EQ(rig_.software->io_commands_served() - before, 4 + 1);
  EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(512, 16 * kib)));
}

TEST_F(SimulatedPeer, ATeamBouncesWhereItWouldNotSeeTheDrivesWrites) {
  const Buffer buffer(Space::cuda, 4096);
  for (const bool coherent : {false, true}) {
    SimulatedGpu::get()->coherent_in_kernels = coherent;
    detail::KernelSession session(rig_.state, Stream::cuda(nullptr), buffer, true, {.rings = 1});
    EXPECT_EQ(session.begin().reads_in_place, coherent);
  }
}

TEST_F(SimulatedPeer, ABatchGoesInPlace) {
  const std::vector<std::uint64_t> offsets{mib, 512, 3 * mib};
  const Buffer buffer(Space::cuda, 3 * 8192);
  const Receipt receipt =
      read_batch(buffer, Storage(rig_.state), {offsets.data(), 3 * sizeof offsets[0], Space::host},
                 {Path::direct});
  EXPECT_EQ(receipt.bytes(Route::p2p), 3 * 8192);
  EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(mib, 8192) + stored_.substr(512, 8192) +
                                               stored_.substr(3 * mib, 8192)));
}

TEST_F(SimulatedPeer, AutoStagesWhatIsSmallOrCannotBeExported) {
  const auto peer_bytes = [&](Space space, std::size_t size) {
    const Buffer buffer(space, size);
    const Receipt receipt = rig_.move(Direction::read, buffer, 0, {});
    EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(0, size)));
    return receipt.bytes(Route::p2p);
  };
  EXPECT_EQ(peer_bytes(Space::cuda, 5 * mib), 5 * mib);
  EXPECT_EQ(peer_bytes(Space::cuda, 4096), 0);
  EXPECT_EQ(peer_bytes(Space::cuda_managed, 5 * mib), 0);
  SimulatedGpu::get()->exports = false;
  EXPECT_EQ(peer_bytes(Space::cuda, 5 * mib), 0);
  const Buffer buffer(Space::cuda, 4096);
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "cannot export",
                         [&] { rig_.move(Direction::read, buffer, 0); }));
}

}  // namespace
}  // namespace sluice::test
