#include <thread>

#include "nvme/rig.hpp"
#include "storage/target_name.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;

TEST(Transfers, OfAnyNumberOfScatteredPagesLandExactly) {
  Rig rig({.transfer_limit_power = 0, .scatters_pages = true}, 3 * mib);
  const Bytes original = rig.medium->bytes;
  const Buffer buffer(Space::host, 520 * page);
  std::vector<std::size_t> counts{512, 513, 514, 515};
  for (std::size_t pages = 1; pages <= 48; ++pages) counts.push_back(pages);
  const Options one_command{.path = Path::direct, .piece = 4 * mib};
  for (const std::size_t pages : counts) {
    for (const std::size_t shift : {0UL, 4UL, page - 4}) {
      SCOPED_TRACE(testing::Message() << pages << " pages, shifted by " << shift);
      const std::size_t size = pages * page;
      Bytes expected(size + 3 * page, 'g');
      upload(buffer, expected);
      const Span memory = buffer.span(page + shift, size);
      EXPECT_EQ(rig.move(Direction::read, memory, 512, one_command).bounced_bytes(), 0);
      ASSERT_TRUE(same_bytes(download(buffer.span(0, expected.size())),
                             expected.replace(page + shift, size, original, 512, size)));

      rig.move(Direction::write, memory, 1024, one_command);
      ASSERT_TRUE(
          same_bytes(rig.medium->bytes, Bytes(original).replace(1024, size, original, 512, size)));
      rig.medium->bytes = original;
    }
  }
}

TEST(Transfers, AreSplitAtTheControllersLimitAndFedToASmallRing) {
  Rig rig({.queue_entries = 3, .transfer_limit_power = 1, .scatters_pages = true});
  (void)rig.read(512);
  for (const Path path : {Path::direct, Path::staged}) {
    const std::uint64_t before = rig.software->io_commands_served();
    EXPECT_TRUE(same_bytes(rig.read(mib, 0, {.path = path, .depth = 16, .piece = 64 * kib}),
                           rig.medium->bytes));
    EXPECT_EQ(rig.software->io_commands_served() - before, mib / (8 * kib));
  }
}

TEST(Transfers, FromMoreThreadsThanQueuesAllFinish) {
  Rig rig({.io_queues = 2}, 4 * mib);
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (unsigned depth = 40; depth < 100; depth += 10) {
    threads.emplace_back([&, depth] {
      const Options options{.path = Path::direct, .threads = 3, .depth = depth, .piece = 4096};
      EXPECT_TRUE(same_bytes(rig.read(4 * mib - 7, 7, options), rig.medium->bytes.substr(7)));
    });
  }
}

TEST(Transfers, ReachBlocksPastThirtyTwoBits) {
  static constexpr std::uint64_t far = (std::uint64_t{512} << 32) - page;
  /// Stores only the last bytes of the medium.
  struct HugeMedium : MemoryMedium {
    using MemoryMedium::MemoryMedium;
    [[nodiscard]] std::uint64_t size() const override { return far + bytes.size(); }
    int read(std::byte* to, std::size_t size, std::uint64_t offset) override {
      return offset < far ? EIO : MemoryMedium::read(to, size, offset - far);
    }
    int write(const std::byte* from, std::size_t size, std::uint64_t offset) override {
      return offset < far ? EIO : MemoryMedium::write(from, size, offset - far);
    }
  };
  Bytes expected = random_bytes(4 * page);
  const auto medium = std::make_shared<HugeMedium>(expected);
  Rig rig({.namespaces = {{medium}}});
  rig.move(Direction::write, buffer_with(Space::host, Bytes(page, 'w')), far + 2 * page + 1);
  EXPECT_TRUE(same_bytes(medium->bytes, expected.replace(2 * page + 1, page, page, 'w')));
  EXPECT_TRUE(same_bytes(rig.read(4 * page, far, {.path = Path::direct, .piece = page}), expected));
}

TEST(Namespaces, HaveTheirOwnBlockSizesAndThoseWithMetadataAreRefused) {
  const auto small = std::make_shared<MemoryMedium>(random_bytes(64 * kib, 1));
  const auto large = std::make_shared<MemoryMedium>(random_bytes(64 * kib, 2));
  Rig rig({.namespaces = {{small, 2, 512}, {large, 5, 4096}, {small, 6, 512, 8}}});
  const auto& namespaces = rig.controller->identity().namespaces;
  ASSERT_EQ(namespaces.size(), 3);
  EXPECT_EQ(std::tuple(namespaces[1].id, namespaces[1].block_size, namespaces[1].blocks),
            std::tuple(5, 4096, 16));
  EXPECT_TRUE(same_bytes(rig.read(10'000, 700), small->bytes.substr(700, 10'000)))
      << "the first is the default";

  rig.open(5);
  Bytes expected = large->bytes;
  const Receipt receipt =
      rig.move(Direction::write, buffer_with(Space::host, Bytes(9000, 'w')), 512);
  EXPECT_TRUE(same_bytes(large->bytes, expected.replace(512, 9000, 9000, 'w')));
  EXPECT_EQ(receipt.bytes(Route::emulated), 9000);
  EXPECT_EQ(receipt.bounced_bytes(), 9000 - 4096);

  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "8 of metadata", [&] { rig.open(6); }));
  EXPECT_TRUE(fails_with(ErrorKind::io, "no such namespace", [&] { rig.open(1); }));
}

TEST(Lifetime, SyncIsAFlush) {
  Rig rig;
  rig.move(Direction::write, buffer_with(Space::host, "x"), 0);
  EXPECT_EQ(rig.medium->flushes, 0);
  rig.state->volume.sync();
  EXPECT_EQ(rig.medium->flushes, 1);
}

TEST(Lifetime, AFlushCoversAWriteEarlierInItsOwnBatch) {
  Rig rig;
  const nvme::Controller::Lease queue(*rig.controller, 3);
  for (const auto opcode : {nvme::IoOpcode::flush, nvme::IoOpcode::write, nvme::IoOpcode::flush}) {
    nvme::Submission& entry = queue->engine().prepare(static_cast<std::uint8_t>(opcode), 1);
    if (opcode == nvme::IoOpcode::write)
      queue->set_data(entry, queue->bounce().data(), 512, queue->own_mapping());
  }
  queue->wait_all([](const nvme::Completion& completion) { EXPECT_EQ(completion.status(), 0); });
  EXPECT_EQ(rig.medium->flushes, 1);
}

TEST(Lifetime, ClosingDeletesTheQueuesAndShutsDown) {
  static bool in_order = false;
  struct Watched : FaultyController {
    using FaultyController::FaultyController;
    ~Watched() override { in_order = was_shut_down_in_order() && !is_enabled(); }
  };
  (void)Rig<Watched>().read(page);
  EXPECT_TRUE(in_order);
}

TEST(Faults, AtOpeningHaveDistinctErrors) {
  const auto opening = [](Fault fault) {
    return [fault] { const FaultyRig rig({}, page, fault, 50ms); };
  };
  EXPECT_TRUE(fails_with(ErrorKind::controller, "all zeros", opening(Fault::registers_all_zeros)));
  EXPECT_TRUE(fails_with(ErrorKind::controller, "all ones", opening(Fault::registers_all_ones)));
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "never got ready", opening(Fault::never_ready)));
  EXPECT_TRUE(fails_with(ErrorKind::controller, "fatal status", opening(Fault::fatal_status)));
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "no command on queue 0", opening(Fault::stall)));
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "never arrived: the memory still holds its poison",
                         opening(Fault::lose_data)));
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "never arrived: the memory reads all 0xFF",
                         opening(Fault::deliver_all_ones)));
}

TEST(Faults, InMidRequestDisableTheControllerBeforeTheErrorIsThrown) {
  const std::array<std::tuple<Fault, ErrorKind, const char*>, 4> cases{
      {{Fault::registers_all_ones, ErrorKind::controller, "all ones"},
       {Fault::fatal_status, ErrorKind::controller, "fatal status"},
       {Fault::stall, ErrorKind::timeout, "completed within 0.05 s"},
       {Fault::wrong_command_id, ErrorKind::controller, "which was not in flight"}}};
  for (const auto& [fault, kind, words] : cases) {
    for (const Path path : {Path::direct, Path::staged}) {
      FaultyRig rig({}, mib, Fault::none, 50ms);
      const auto read = [&] {
        (void)rig.read(mib, 0, {.path = path, .threads = 2, .depth = 8, .piece = page});
      };
      read();
      rig.software->inject(fault, 100);
      EXPECT_TRUE(fails_with(kind, words, read));
      EXPECT_FALSE(rig.software->is_enabled());
      rig.software->inject(Fault::none);
      EXPECT_TRUE(fails_with(kind, words, read)) << "later requests get the same error at once";
    }
  }
}

TEST(Faults, ACommandThatTimedOutCannotLandLate) {
  // Uses one queue, since a thread would otherwise pick the queue that it had in an earlier test.
  FaultyRig rig({.io_queues = 1}, mib, Fault::none, 50ms);
  (void)rig.read(page);
  const Buffer buffer = buffer_with(Space::host, Bytes(page, 'x'));
  const auto let_it_complete = [&] {
    rig.software->inject(Fault::none);
    rig.software->lend_thread(1);
  };
  {
    // Negative control: with the controller still enabled, a stalled command does complete.
    const auto queue = rig.state->volume.open_queue(1, nullptr);
    rig.software->inject(Fault::stall);
    queue->push(0, {Direction::read, buffer.data(), page, 0});
    EXPECT_FALSE(queue->poll().has_value());
    let_it_complete();
    EXPECT_TRUE(same_bytes(download(buffer), rig.medium->bytes.substr(0, page)));
  }
  rig.software->inject(Fault::stall);
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "has been disabled",
                         [&] { rig.move(Direction::read, buffer, 0); }));
  upload(buffer, Bytes(page, 'x'));
  let_it_complete();
  EXPECT_TRUE(same_bytes(download(buffer), Bytes(page, 'x')));
}

TEST(Faults, AnErrorStatusComesInWordsAndLosesNoSlot) {
  FaultyRig rig({.queue_entries = 4, .io_queues = 1});
  const Options options{.path = Path::direct, .depth = 8, .piece = page};
  const Buffer buffer(Space::host, 16 * page);
  for (int round = 0; round < 20; ++round) {
    EXPECT_TRUE(same_bytes(rig.read(mib, 0, options), rig.medium->bytes));
    rig.software->inject(Fault::media_error, 5);
    try {
      rig.move(Direction::read, buffer, 0, options);
      ADD_FAILURE() << "nothing was thrown";
    } catch (const Error& error) {
      EXPECT_EQ(error.nvme_status(), 0x281);
      EXPECT_STREQ(error.what(),
                   "cannot read 4096 bytes of rig at offset 20480: Unrecovered Read Error (NVMe "
                   "status 0x281)");
    }
    EXPECT_TRUE(fails_with(ErrorKind::io, "Write Fault",
                           [&] { rig.move(Direction::write, buffer, 0, options); }));
    rig.software->inject(Fault::none);
  }
  EXPECT_EQ(nvme::Controller::Lease(*rig.controller, 1)->engine().in_flight(), 0);
}

TEST(Faults, DataThatNeverArrivesIsReportedAndIsNotWrittenBack) {
  for (const Path path : {Path::direct, Path::staged}) {
    FaultyRig rig;
    const Bytes original = rig.medium->bytes;
    rig.software->inject(Fault::lose_data);
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "DMA never arrived",
                           [&] { (void)rig.read(64 * kib, 0, {path}); }));
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "IOMMU", [&] {
      rig.move(Direction::write, buffer_with(Space::host, "edge"), 1, {path});
    }));
    EXPECT_TRUE(same_bytes(rig.medium->bytes, original));
  }
}

TEST(SoftwareController, RefusesWhatTheSpecificationForbids) {
  Rig rig({.transfer_limit_power = 2});
  const Buffer buffer(Space::host, 8 * page);
  const std::uint64_t base = detail::address_of(buffer.data());
  const nvme::Controller::Lease queue(*rig.controller, 1);
  const auto status_of = [&](std::uint8_t opcode, std::uint32_t space, std::uint64_t first,
                             std::uint32_t blocks, std::uint64_t prp1, std::uint64_t prp2) {
    nvme::Submission& entry = queue->engine().prepare(opcode, space);
    nvme::set_blocks(entry, first, blocks);
    entry.prp1 = prp1;
    entry.prp2 = prp2;
    return queue->wait().status();
  };
  EXPECT_EQ(status_of(2, 1, 2047, 1, base, 0), 0);
  EXPECT_EQ(status_of(2, 1, 2047, 2, base, 0), 0x080) << "past the namespace";
  EXPECT_EQ(status_of(9, 1, 0, 1, base, 0), 0x001) << "an unknown opcode";
  EXPECT_EQ(status_of(2, 2, 0, 1, base, 0), 0x00b) << "an unknown namespace";
  EXPECT_EQ(status_of(2, 1, 0, 33, base, base), 0x002) << "over the transfer limit";
  EXPECT_EQ(status_of(2, 1, 0, 1, base + 2, 0), 0x013) << "not a dword";
  EXPECT_EQ(status_of(2, 1, 0, 16, base, base + page + 4), 0x013) << "a second page with an offset";
}

TEST(SoftwareController, AsksItsMediumForNothingPastTheEnd) {
  Rig rig({.scatters_pages = true}, 100);
  const Bytes stored = rig.medium->bytes;
  // The second page of the only block holds none of the medium's bytes.
  const Buffer buffer = buffer_with(Space::host, Bytes(2 * page, 'g'));
  const Span block = buffer.span(page - 256, 512);
  rig.move(Direction::read, block, 0);
  EXPECT_TRUE(same_bytes(download(block), stored + Bytes(412, 0)));
  upload(block, Bytes(512, 'w'));
  rig.move(Direction::write, block, 0);
  EXPECT_TRUE(same_bytes(rig.medium->bytes, Bytes(100, 'w')));
}

TEST(SoftwareController, ReportsItsHeadInEveryCompletion) {
  constexpr std::uint32_t slots = 5;
  nvme::SoftwareController software(
      {.namespaces = {{std::make_shared<MemoryMedium>(random_bytes(page))}}});
  const Buffer rings = buffer_with(Space::host, Bytes(2 * page, 0));
  const auto* completions = reinterpret_cast<const nvme::Completion*>(rings.data() + page);
  for (const std::size_t ring : {0, 1}) {
    const std::uint64_t address = detail::address_of(rings.data() + ring * page);
    software.write_register(0x28 + 8 * ring, static_cast<std::uint32_t>(address));
    software.write_register(0x2c + 8 * ring, static_cast<std::uint32_t>(address >> 32));
  }
  software.write_register(0x24, (slots - 1) * 0x10001);
  software.write_register(0x14, 0x460001);
  // The commands are all zeros, and the controller rejects each of them.
  for (std::uint32_t sent = 0; sent < 4 * slots; sent += 4) {
    software.doorbells()[0] = (sent + 4) % slots;
    software.doorbells()[16] = sent % slots;
    software.lend_thread(0);
    for (std::uint32_t i = sent; i < sent + 4; ++i)
      EXPECT_EQ(completions[i % slots].queue_and_head, (i + 1) % slots) << i;
  }
}

TEST(Emulated, IsADriveOfTheFilesExactLength) {
  const Scratch scratch;
  const Bytes stored = random_bytes(1000);
  const std::string name = "emulated:" + scratch.file(stored);
  EXPECT_EQ(identify(name).namespaces.at(0).blocks, 2);
  const Storage storage(name, Mode::update);
  EXPECT_EQ(storage.size(), 1000);
  const Buffer three = buffer_with(Space::host, "end");
  write(storage, three, 997);
  EXPECT_TRUE(
      fails_with(ErrorKind::out_of_range, "holds only 1000", [&] { write(storage, three, 998); }));
  EXPECT_TRUE(same_bytes(contents_of(scratch.path("data")), stored.substr(0, 997) + "end"));

  for (const Path path : {Path::naive, Path::mapped, Path::cufile}) {
    EXPECT_TRUE(fails_with(ErrorKind::unavailable, "needs a file",
                           [&] { read(three, storage, 0, {path}); }));
  }
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "only a file",
                         [&] { const Storage other(name, Mode::replace); }));
}

TEST(TargetNames, AreTakenAsPeopleTypeThem) {
  using detail::TargetName;
  EXPECT_EQ(TargetName("NVMe:3B:00.0").pci_address, "0000:3b:00.0");
  EXPECT_EQ(TargetName("nvme:10000:05:00.1/12").namespace_id, 12);
  EXPECT_FALSE(TargetName("./nvme:0000:05:00.0").is_controller());
  for (const char* name : {"nvme:", "nvme:5:0.0", "nvme:0000:05:00.8", "nvme:/dev/nvme0n1"}) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "lspci", [&] {
      const TargetName parsed(name);
    })) << name;
  }
  for (const char* name :
       {"nvme:05:00.0/", "nvme:05:00.0/0", "nvme:05:00.0/1x", "nvme:05:00.0/4294967296"}) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "namespace id", [&] {
      const TargetName parsed(name);
    })) << name;
  }
}

}  // namespace
}  // namespace sluice::test
