// Runs the engine's kernel side on host threads. The software controller is treated as a real
// drive.

#include "device_io/kernel_session.hpp"
#include "nvme/rig.hpp"
#include "nvme/thread_team.hpp"

namespace sluice::test {
namespace {

using detail::KernelSession;
using detail::TeamRange;

TEST(Teams, WithTicketsOnFewRingsReadScatteredPagesExactly) {
  for (const std::uint32_t threads : {1, 3, 33}) {
    Rig rig({.queue_entries = 8, .transfer_limit_power = 4, .scatters_pages = true}, 2 * mib);
    Bytes expected(2 * mib, 'g');
    const Buffer buffer = buffer_with(Space::host, expected);
    KernelSession session(rig.state, {}, buffer, true, {.rings = 2, .round_bytes = 32 * kib});
    const auto range = [&](std::uint32_t index) {
      return TeamRange{buffer.data() + index * 200'000 + index % 2, 190'000, index * 150'004UL};
    };
    ThreadTeam::run(session.begin(), 3, threads, [&](ThreadTeam::Io& io, auto team, auto) {
      std::vector<KernelTicket> tickets;
      for (std::uint32_t i = 0; i < 3; ++i)
        tickets.push_back(io.submit(io.share_of(range(3 * team + i)), true, true));
      for (const std::size_t i : {1, 2, 0}) EXPECT_EQ(io.wait(tickets[i]), KernelStatus::ok);
    });
    const Receipt receipt = session.collect();
    for (std::uint32_t i = 0; i < 9; ++i)
      expected.replace(i * 200'000 + i % 2, 190'000, rig.medium->bytes, range(i).offset, 190'000);
    EXPECT_TRUE(same_bytes(download(buffer), expected));
    EXPECT_EQ(receipt.bytes(), 9 * 190'000);
    EXPECT_NEAR(receipt.bounced_bytes(), 4 * 190'000, 5 * 1024) << "the odd addresses, and edges";
  }
}

TEST(Teams, ThatWriteIntoTheSameBlocksLoseNothing) {
  Rig rig({.scatters_pages = true}, 64 * kib);
  const Bytes fresh = random_bytes(40'000, 2);
  const Buffer buffer = buffer_with(Space::host, fresh);
  Bytes expected = rig.medium->bytes;
  KernelSession session(rig.state, {}, buffer, false, {.rings = 3});
  ThreadTeam::run(session.begin(), 4, 5, [&](ThreadTeam::Io& io, auto team, auto rank) {
    for (std::size_t at = (rank * 4 + team) * 100; at < fresh.size(); at += 2000)
      EXPECT_EQ(io.submit({buffer.data() + at, 100, 7 + at}, false, false).status(),
                KernelStatus::ok);
  });
  EXPECT_EQ(session.collect().bytes(), fresh.size());
  EXPECT_TRUE(same_bytes(rig.medium->bytes, expected.replace(7, fresh.size(), fresh)));
}

TEST(Teams, ATicketThatIsTakenOverGetsItsOwnOutcome) {
  Rig rig;
  const Buffer buffer(Space::host, 4096);
  KernelSession session(rig.state, {}, buffer, true, {.rings = 1});
  ThreadTeam::run(session.begin(), 1, 1, [&](ThreadTeam::Io& io, auto, auto) {
    KernelTicket good = io.submit({buffer.data(), 4096, 0}, true, true);
    EXPECT_EQ(io.submit({buffer.data(), 1, mib}, true, false).status(),
              KernelStatus::outside_target);
    EXPECT_EQ(io.wait(good), KernelStatus::ok);
  });
}

TEST(Teams, OnlyTheTicketsThatFailedGetAFailure) {
  struct BadBlockMedium : MemoryMedium {
    using MemoryMedium::MemoryMedium;
    int read(std::byte* to, std::size_t size, std::uint64_t offset) override {
      return offset == 5 * page ? EIO : MemoryMedium::read(to, size, offset);
    }
  };
  const auto medium = std::make_shared<BadBlockMedium>(random_bytes(mib));
  for (const std::uint32_t threads : {1, 3}) {
    Rig rig({.namespaces = {{medium}}});
    const Buffer buffer = buffer_with(Space::host, Bytes(8 * page, 'g'));
    KernelSession session(rig.state, {}, buffer, true, {.rings = 1});
    ThreadTeam::run(session.begin(), 1, threads, [&](ThreadTeam::Io& io, auto, auto rank) {
      std::vector<KernelTicket> tickets;
      for (std::size_t i = 0; i < 8; ++i) {
        // In ticket 2, one thread's range is outside the target, while the other ranges are in
        // flight.
        const bool strays = i == 2 && rank == 0;
        const TeamRange range{buffer.data() + i * page, page, strays ? mib : i * page};
        tickets.push_back(io.submit(i == 2 ? range : io.share_of(range), true, true));
      }
      for (std::size_t i = 0; i < 8; ++i) {
        EXPECT_EQ(io.wait(tickets[i]), i == 2   ? KernelStatus::outside_target
                                       : i == 5 ? KernelStatus::drive_error
                                                : KernelStatus::ok)
            << i;
      }
    });
    EXPECT_TRUE(
        same_bytes(download(buffer).substr(6 * page), medium->bytes.substr(6 * page, 2 * page)));
    EXPECT_THROW(session.collect(), Error);
  }
}

TEST(Teams, AFailureThatNobodyCollectsIsPrinted) {
  Rig rig;
  const Buffer buffer(Space::host, page);
  const auto run = [&](std::uint64_t offset, bool collects) {
    return printed_by([&] {
      KernelSession session(rig.state, {}, buffer, true, {.rings = 1});
      ThreadTeam::run(session.begin(), 1, 1, [&](ThreadTeam::Io& io, auto, auto) {
        (void)io.submit({buffer.data(), page, offset}, true, false);
      });
      if (collects) {
        EXPECT_THROW(session.collect(), Error);
      }
    });
  };
  EXPECT_NE(run(mib, false).find("it holds only"), std::string::npos);
  EXPECT_EQ(run(mib, true), "");
  EXPECT_EQ(run(0, false), "");
}

TEST(Teams, WaitForAMediumThatIsSlowButAnswers) {
  using namespace std::chrono_literals;
  struct SlowMedium : MemoryMedium {
    using MemoryMedium::MemoryMedium;
    int read(std::byte* to, std::size_t size, std::uint64_t offset) override {
      std::this_thread::sleep_for(20ms);
      return MemoryMedium::read(to, size, offset);
    }
  };
  Rig rig({.namespaces = {{std::make_shared<SlowMedium>(random_bytes(mib))}}});
  const Buffer buffer(Space::host, mib);
  KernelSession session(rig.state, {}, buffer, true, {.rings = 2, .threads = 1, .timeout = 500ms});
  detail::RingSet as_on_a_gpu = session.begin();
  as_on_a_gpu.lend_thread = nullptr;
  ThreadTeam::run(as_on_a_gpu, 2, 40, [&](ThreadTeam::Io& io, auto team, auto rank) {
    const std::size_t at = (team * 40 + rank) * 512;
    EXPECT_EQ(io.submit({buffer.data() + at, 512, at}, true, false).status(), KernelStatus::ok);
  });
  EXPECT_EQ(session.collect().bytes(), 80 * 512);
}

/// One team of three threads transfers all of `memory`.
KernelStatus move_as_team(KernelSession& session, Span memory, std::uint64_t offset, bool reads) {
  std::atomic<KernelStatus> status{};
  ThreadTeam::run(session.begin(), 1, 3, [&](ThreadTeam::Io& io, auto, auto) {
    const TeamRange range{static_cast<std::byte*>(memory.data()), memory.size(), offset};
    status = io.submit(io.share_of(range), reads, false).status();
  });
  return status;
}

TEST(Teams, MoveAnyRangeOfANamespaceWithLargeBlocks) {
  Bytes expected = random_bytes(64 * kib);
  const auto medium = std::make_shared<MemoryMedium>(expected);
  Rig rig({.namespaces = {{medium, 1, 4096}}, .scatters_pages = true});
  const Bytes fresh = random_bytes(20'000, 2);
  const Buffer buffer = buffer_with(Space::host, fresh);
  KernelSession session(rig.state, {}, buffer, true, {.rings = 1});
  EXPECT_EQ(move_as_team(session, buffer, 512, false), KernelStatus::ok);
  EXPECT_TRUE(same_bytes(medium->bytes, expected.replace(512, fresh.size(), fresh)));
  EXPECT_EQ(move_as_team(session, buffer, 5120, true), KernelStatus::ok);
  EXPECT_TRUE(same_bytes(download(buffer), expected.substr(5120, fresh.size())));
  EXPECT_EQ(session.collect().bytes(), 2 * fresh.size());
}

TEST(Teams, EndWithTheCauseWhenTheControllerFailsOrVanishes) {
  for (const auto& [fault, words] :
       {std::pair{Fault::fatal_status, "fatal status"}, {Fault::registers_all_ones, "all ones"}}) {
    FaultyRig rig;
    const Buffer buffer(Space::host, page);
    KernelSession session(rig.state, {}, buffer, true,
                          {.rings = 1, .timeout = std::chrono::milliseconds(50)});
    rig.software->inject(fault);
    EXPECT_EQ(move_as_team(session, buffer, 0, true), KernelStatus::controller_lost);
    EXPECT_TRUE(fails_with(ErrorKind::controller, words, [&] { (void)session.collect(); }));
  }
}

TEST(Teams, GetNoReaderWhereDataNeverArrives) {
  FaultyRig rig({.scatters_pages = true});
  rig.software->inject(Fault::lose_data);
  const Buffer buffer(Space::host, page);
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "DMA never arrived", [&] {
    const KernelSession session(rig.state, {}, buffer, true, {.rings = 1});
  }));
}

TEST(Teams, GetNoReaderPastTheLimits) {
  const Rig rig;
  const Buffer buffer(Space::host, page);
  const std::array<std::pair<KernelOptions, const char*>, 5> cases{
      {{{.rings = max_kernel_rings + 1}, "rings is 257"},
       {{.depth = max_kernel_depth + 1}, "depth is 1025"},
       {{.round_bytes = 64 * mib + 1}, "round_bytes is"},
       {{.threads = max_threads + 1}, "threads is 257"},
       {{.timeout = std::chrono::hours(2)}, "an hour"}}};
  for (const auto& refused : cases) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, refused.second, [&] {
      const detail::KernelService service({}, Storage(rig.state), buffer, true, refused.first);
    }));
  }
}

TEST(Teams, KeepNothingOnceTheirReadersAreGone) {
  const Scratch scratch;
  const std::string name = scratch.file(random_bytes(page));
  const Buffer buffer(Space::host, page);
  const auto use = [&](int times) {
    for (int i = 0; i < times; ++i) {
      KernelSession session(Storage(name).state(), {}, buffer, true, {.rings = 2});
      EXPECT_EQ(move_as_team(session, buffer, 0, true), KernelStatus::ok);
    }
    return std::tuple(entries_in("/proc/self/fd"), own_threads(), pinned_bytes());
  };
  const auto at_first = use(3);
  EXPECT_EQ(use(200), at_first);
}

TEST(Teams, LeaveHostThreadsAQueueAndGiveTheirOwnBack) {
  Rig rig({.io_queues = 3});
  const Buffer buffer(Space::host, 4096);
  const auto opening = [&] {
    const KernelSession session(rig.state, {}, buffer, true, {.rings = 8});
  };
  {
    KernelSession session(rig.state, {}, buffer, true, {.rings = 8});
    EXPECT_EQ(session.begin().ring_count, 2);
    EXPECT_TRUE(fails_with(ErrorKind::unavailable, "no queue to spare", opening));
    EXPECT_TRUE(same_bytes(rig.read(mib), rig.medium->bytes));
  }
  opening();
}

}  // namespace
}  // namespace sluice::test
