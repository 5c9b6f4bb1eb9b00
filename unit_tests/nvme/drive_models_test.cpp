// The driver against controllers that behave as particular drives do.

#include <functional>
#include <map>

#include "device_io/kernel_session.hpp"
#include "nvme/rig.hpp"
#include "nvme/thread_team.hpp"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A command and its completion. The command is executed only if the model calls `serve`.
struct Exchange {
  using Dword [[gnu::may_alias]] = std::uint32_t;

  [[nodiscard]] std::uint32_t opcode() const { return command[0] & 0xff; }
  [[nodiscard]] bool identifies(std::uint32_t structure) const {
    return queue == 0 && opcode() == 6 && (command[10] & 0xff) == structure;
  }
  [[nodiscard]] std::byte* data() const {
    return nvme::SoftwareController::memory_at(command[6] | std::uint64_t{command[7]} << 32);
  }
  template <class Number>
  void put(std::size_t offset, Number value) const {
    std::memcpy(data() + offset, &value, sizeof value);
  }
  /// `status` includes the retry bits.
  void answer(std::uint32_t status) const {
    command[0] |= 0x100;  // which the software controller refuses
    serve();
    completion[3] = (completion[3] & 0x1ffff) | status << 17;
  }

  std::uint16_t queue;
  Dword* command;
  Dword* completion;
  std::function<void()> serve;
};

struct DriveModel {
  nvme::PciId id{};
  std::function<std::uint32_t(std::size_t offset, std::uint32_t value)> read{};
  std::function<void(std::size_t offset, std::uint32_t value)> write{};
  std::function<void(const Exchange&)> run{};
};

// Register offsets.
enum : std::size_t {
  cap_low = 0,
  cap_high = 4,
  vs = 8,
  cc = 0x14,
  csts = 0x1c,
  aqa = 0x24,
  acq = 0x30,
  crto = 0x68
};

class DriveModels : public testing::Test {
 protected:
  class Controller : public FaultyController {
   public:
    using FaultyController::FaultyController;

    [[nodiscard]] nvme::PciId pci_id() const override { return model().id; }
    std::uint32_t read_register(std::size_t offset) override {
      const std::uint32_t value = FaultyController::read_register(offset);
      return model().read ? model().read(offset, value) : value;
    }
    void write_register(std::size_t offset, std::uint32_t value) override {
      if (model().write) model().write(offset, value);
      if (offset == acq) completions_[0].drivers = value;
      if (offset == acq + 4) completions_[0].drivers |= std::uint64_t{value} << 32;
      FaultyController::write_register(offset, value);
    }

   private:
    /// An I/O queue's completions first go into a hidden ring. Another thread may be polling the
    /// driver's ring, and must see the completions only after the model has modified them.
    struct Completions {
      std::uint64_t drivers = 0;
      std::optional<detail::Pages> hidden;
    };

    void hide_completions(Dword* creation) {
      Completions& rings = completions_.at(creation[10] & 0xffff);
      rings.drivers = creation[6] | std::uint64_t{creation[7]} << 32;
      rings.hidden.emplace(detail::Pages::anonymous(std::size_t{16} * ((creation[10] >> 16) + 1)));
      const std::uint64_t address = detail::address_of(rings.hidden->data());
      std::memcpy(&creation[6], &address, sizeof address);
    }

    bool pass_on(std::uint16_t queue, Dword* command, std::uint32_t slot) override {
      if (queue == 0 && (command[0] & 0xff) == 5) hide_completions(command);
      const auto entry_in = [slot](std::byte* ring) {
        return reinterpret_cast<Dword*>(ring) + std::size_t{4} * slot;
      };
      const Completions& rings = completions_.at(queue);
      Dword* seen = entry_in(memory_at(rings.drivers));
      const Exchange exchange{queue, command, rings.hidden ? entry_in(rings.hidden->data()) : seen,
                              [&] { FaultyController::pass_on(queue, command, slot); }};
      model().run ? model().run(exchange) : exchange.serve();
      std::memmove(seen, exchange.completion, 3 * sizeof(Dword));
      detail::store_release(&seen[3], exchange.completion[3]);
      return true;
    }

    std::vector<Completions> completions_{nvme::SoftwareSettings().io_queues + 1};
  };
  using ModelRig = Rig<Controller>;

  ~DriveModels() override { model() = {}; }

  static DriveModel& model() {
    static DriveModel current;
    return current;
  }

  static void expect_to_work(nvme::SoftwareSettings settings = {}, std::size_t size = mib) {
    ModelRig rig(std::move(settings), size, Fault::none, 200ms);
    EXPECT_TRUE(
        same_bytes(rig.read(size, 0, {.path = Path::direct, .threads = 1, .piece = 4 * mib}),
                   rig.medium->bytes));
  }
};

TEST_F(DriveModels, HyperVGetsAnAdminQueueOfAMultipleOf64) {
  std::uint32_t sizes = 0;
  model().write = [&](auto offset, auto value) { sizes = offset == aqa ? value : sizes; };
  model().read = [&](auto offset, auto value) {
    const bool is_refused = (sizes & 0x3f003f) != 0x3f003f && (value & 1) != 0;
    return offset == csts && is_refused ? 2 : value;
  };
  expect_to_work();
}

TEST_F(DriveModels, APm1725IsLeftAloneAfterAResetAndHasQueuesThatItDenies) {
  Clock::time_point reset;
  model().write = [&](auto offset, auto value) {
    if (offset == cc && value == 0) reset = Clock::now();
  };
  model().read = [&](auto offset, auto value) {
    if (offset == csts && Clock::now() < reset + 2300ms) return ~0U;
    return offset == cap_low ? value & ~0xffffU : value;
  };
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "lacks", [] { expect_to_work(); }));
  model().id = {0x144d, 0xa821};
  expect_to_work({.queue_entries = 64});
}

TEST_F(DriveModels, AP3700IsLeftAloneAtFirstAndHasNoListOfNamespaces) {
  const auto start = Clock::now();
  model().read = [&](auto offset, auto value) {
    return Clock::now() < start + 1900ms ? 0 : offset == vs ? 0x1'0000 : value;
  };
  // In NVMe 1.0, the Identify command's CNS field has only one bit.
  model().run = [](const Exchange& one) {
    if (one.queue == 0 && one.opcode() == 6) one.command[10] &= 1;
    one.serve();
  };
  EXPECT_TRUE(fails_with(ErrorKind::controller, "all zeros", [] { expect_to_work(); }));
  model().id = {0x8086, 0x0953};
  const auto medium = std::make_shared<MemoryMedium>(random_bytes(page));
  ModelRig rig({.namespaces = {{medium, 2}, {medium, 5}}});
  EXPECT_EQ(rig.controller->identity().namespaces.size(), 2);
  EXPECT_TRUE(same_bytes(rig.read(page), medium->bytes));
}

TEST_F(DriveModels, ThatRefuseToListTheirNamespacesAreAskedForEach) {
  model().run = [](const Exchange& one) { one.identifies(2) ? one.answer(0x4002) : one.serve(); };
  expect_to_work();
}

TEST_F(DriveModels, GetAsLongToBeReadyAsTheirNewerRegisterSays) {
  auto enabled = Clock::time_point::max();
  bool has_register = false;
  model().write = [&](auto offset, auto value) {
    if (offset == cc && value == 0x460001) enabled = Clock::now();
  };
  model().read = [&](auto offset, auto value) -> std::uint32_t {
    if (offset == csts && Clock::now() - 700ms < enabled) return value & ~1U;
    return offset == cap_high && has_register ? value | 1U << 27 : offset == crto ? 20 : value;
  };
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "never got ready", [] { expect_to_work(); }));
  has_register = true;
  expect_to_work();
}

TEST_F(DriveModels, AreNotResetWhileTheyGetReady) {
  int looks_until_ready = 3;
  bool is_reset = false;
  model().read = [&](auto offset, auto value) -> std::uint32_t {
    if (is_reset) return value;
    return offset == cc ? 0x460001 : offset == csts ? (--looks_until_ready <= 0 ? 1 : 0) : value;
  };
  model().write = [&](auto offset, auto /*value*/) {
    if (offset == cc && !std::exchange(is_reset, true)) {
      EXPECT_LE(looks_until_ready, 0);
    }
  };
  expect_to_work();
}

TEST_F(DriveModels, GetAsLongToShutDownAsTheyAskFor) {
  auto asked = Clock::time_point::max();
  Clock::duration given{};
  model().write = [&](auto offset, auto value) {
    if (offset == cc && (value >> 14 & 3) != 0) asked = Clock::now();
    if (offset == cc && value == 0 && asked < Clock::now()) given = Clock::now() - asked;
  };
  model().read = [&](auto offset, auto value) {
    return offset == csts && Clock::now() - 500ms < asked ? value & ~0xcU : value;
  };
  model().run = [](const Exchange& one) {
    one.serve();
    if (one.identifies(1)) one.put<std::uint32_t>(88, 20'000'000);
  };
  expect_to_work();
  EXPECT_GE(given, 500ms);
}

TEST_F(DriveModels, VmwareIsNotWaitedForLongToShutDown) {
  model().id = {0x15ad, 0x07f0};
  model().read = [](auto offset, auto value) { return offset == csts ? value & ~0xcU : value; };
  const auto start = Clock::now();
  { const ModelRig rig({}, page, Fault::none, 5min); }
  EXPECT_GE(Clock::now() - start, 1s);
  EXPECT_LT(Clock::now() - start, 5min) << "which any other drive would be given";
}

TEST_F(DriveModels, ThatMistakeTheLastPrpOfAPageNeverGetOne) {
  model().run = [](const Exchange& one) {
    const std::size_t pages = detail::divide_up(
        ((one.command[12] & 0xffff) + 1) * std::size_t{512} + one.command[6] % page, page);
    const bool ends_a_page = pages > 2 && (one.command[8] + 8 * (pages - 1)) % page == 0;
    one.queue != 0 && ends_a_page ? one.answer(0x4004) : one.serve();
  };
  const auto read_513_pages = [] { expect_to_work({.transfer_limit_power = 0}, 513 * page); };
  EXPECT_TRUE(fails_with(ErrorKind::io, "Data Transfer Error", read_513_pages));
  model().id = {0x1e0f, 0x0032};
  read_513_pages();
}

TEST_F(DriveModels, A600pGetsNoUrgentQueueAndVirtualBoxTimeToMakeOne) {
  std::uint32_t priority = 0;
  Clock::time_point created;
  Clock::duration first_use = 1h;
  model().run = [&](const Exchange& one) {
    if (one.queue != 0) first_use = std::min(first_use, Clock::now() - created);
    if (one.queue == 0 && one.opcode() == 1) {
      priority = one.command[11] >> 1 & 3;
      created = Clock::now();
    }
    one.serve();
  };
  model().id = {0x80ee, 0x4e56};
  expect_to_work();
  EXPECT_GE(first_use, 100us);
  model().id = {0x8086, 0xf1a5};
  expect_to_work();
  EXPECT_EQ(priority, 2);
}

TEST_F(DriveModels, AreAskedFiveMoreTimesUnlessTheyForbidIt) {
  constexpr std::uint32_t interrupted = 0x021;
  std::uint32_t status = interrupted;
  unsigned failures = 0;
  std::map<std::uint32_t, unsigned> tries;
  model().run = [&](const Exchange& one) {
    const bool fails =
        one.queue != 0 && ++tries[one.opcode() << 24 | one.command[10]] % (failures + 1) != 0;
    fails ? one.answer(status) : one.serve();
  };
  ModelRig rig({.queue_entries = 4});
  const Bytes fresh = random_bytes(40'000, 2);
  const Options in_parts{.path = Path::direct, .threads = 1, .depth = 8, .piece = page};
  failures = 5;
  rig.move(Direction::write, buffer_with(Space::host, fresh), 100, in_parts);
  rig.state->volume.sync();
  EXPECT_EQ(rig.medium->flushes, 1);
  EXPECT_TRUE(same_bytes(rig.medium->bytes.substr(100, fresh.size()), fresh));
  EXPECT_TRUE(same_bytes(rig.read(fresh.size(), 100, in_parts), fresh));

  for (const auto& [given, expected_tries] :
       {std::pair(interrupted, 6U), std::pair(interrupted | 0x4000, 1U)}) {
    for (const std::size_t size : {page, 2 * page}) {
      std::tie(status, failures) = std::pair(given, 100);
      tries.clear();
      EXPECT_TRUE(fails_with(ErrorKind::io, "Command Interrupted (NVMe status 0x021)",
                             [&] { (void)rig.read(size, 0, in_parts); }));
      EXPECT_EQ(tries[2 << 24], expected_tries);
    }
  }
}

TEST_F(DriveModels, AreAskedAgainOnlyAfterTheDelayThatTheyName) {
  std::optional<Clock::time_point> failed;
  bool may_name_one = false;
  model().run = [&](const Exchange& one) {
    if (one.queue == 0 && one.opcode() == 9 && one.command[10] == 0x16) {
      may_name_one = *one.data() == std::byte{1};
      return one.answer(0);
    }
    if (one.queue != 0 && !failed) {
      failed = Clock::now();
      return one.answer(0x082 | (may_name_one ? 2 << 11 : 0));
    }
    one.serve();
    if (one.identifies(1)) one.put<std::uint32_t>(128, 1 << 16 | 9);
    if (one.queue != 0) {
      EXPECT_GE(Clock::now() - *failed, 100ms);
    }
  };
  expect_to_work();
}

TEST_F(DriveModels, AreAskedAgainByAKernelToo) {
  constexpr std::uint32_t interrupted = 0x021;
  constexpr std::uint32_t threads = 5;
  constexpr std::size_t share = 1000;
  std::uint32_t status = interrupted;
  unsigned failures = 0;
  std::map<std::uint64_t, unsigned> tries;
  model().run = [&](const Exchange& one) {
    // Counts tries per opcode, id and first block. Only commands with an odd first block fail.
    const bool fails =
        one.queue != 0 && one.command[10] % 2 == 1 &&
        ++tries[std::uint64_t{one.command[0]} << 32 | one.command[10]] % (failures + 1) != 0;
    fails ? one.answer(status) : one.serve();
  };
  ModelRig rig({.queue_entries = 4});
  const Bytes fresh = random_bytes(threads * share, 2);
  const Buffer buffer = buffer_with(Space::host, fresh);
  detail::KernelSession session(rig.state, {}, buffer, true, {.rings = 1});
  const auto move = [&](bool reads, bool parks, KernelStatus expected) {
    tries.clear();
    ThreadTeam::run(session.begin(), 1, threads, [&](ThreadTeam::Io& io, auto, auto rank) {
      KernelTicket ticket =
          io.submit({buffer.data() + rank * share, share, 700 + rank * share}, reads, parks);
      EXPECT_EQ(io.wait(ticket), expected);
    });
    return session.collect();
  };
  failures = 5;
  EXPECT_EQ(move(false, false, KernelStatus::ok).bytes(), fresh.size());
  EXPECT_TRUE(same_bytes(rig.medium->bytes.substr(700, fresh.size()), fresh));
  for (const bool parks : {false, true}) {
    upload(buffer, Bytes(fresh.size(), 'g'));
    EXPECT_EQ(move(true, parks, KernelStatus::ok).bytes(), fresh.size());
    EXPECT_TRUE(same_bytes(download(buffer), fresh));
  }
  upload(buffer, Bytes(fresh.size(), 'g'));
  ThreadTeam::run(session.begin(), 1, 1, [&](ThreadTeam::Io& io, auto, auto) {
    KernelTicket taken_over = io.submit({buffer.data(), share, 700}, true, true);
    EXPECT_EQ(io.submit({buffer.data() + share, 4 * share, 700 + share}, true, false).status(),
              KernelStatus::ok);
    EXPECT_EQ(io.wait(taken_over), KernelStatus::ok);
  });
  EXPECT_EQ(session.collect().bytes(), fresh.size());
  EXPECT_TRUE(same_bytes(download(buffer), fresh));

  for (const auto& [given, expected_tries] :
       {std::pair(interrupted, 6U), std::pair(interrupted | 0x4000, 1U)}) {
    std::tie(status, failures) = std::pair(given, 100);
    EXPECT_TRUE(fails_with(ErrorKind::io, "Command Interrupted",
                           [&] { (void)move(true, false, KernelStatus::drive_error); }));
    EXPECT_EQ(
        std::ranges::max_element(tries, {}, [](const auto& one) { return one.second; })->second,
        expected_tries);
  }
}

// The first delay is nearly two hours, so a kernel that waits for too long does not end.
TEST_F(DriveModels, AreAskedAgainByAKernelAfterTheirDelayOrAQuarterOfItsTimeout) {
  for (const auto& [delay, timeout] : {std::pair(2U, 3'600'000ms), std::pair(1U, 1000ms)}) {
    std::map<std::uint32_t, Clock::time_point> failed;
    bool is_started = false;
    model().run = [&, named = delay](const Exchange& one) {
      if (is_started && one.queue != 0) {
        const auto [first, is_new] = failed.emplace(one.command[10], Clock::now());
        if (is_new) return one.answer(0x082 | named << 11);
        EXPECT_GE(Clock::now() - first->second, 100ms);
      }
      one.serve();
      if (one.identifies(1)) one.put<std::uint32_t>(128, 1 << 16 | 0xffff);
    };
    ModelRig rig;
    const Buffer buffer = buffer_with(Space::host, Bytes(4 * page, 'g'));
    detail::KernelSession session(rig.state, {}, buffer, true, {.rings = 1, .timeout = timeout});
    // Adds the ordering read of the first block that follows each round of reads into GPU memory.
    detail::RingSet rings = session.begin();
    rings.ordering_read = {1, rings.memory_bus(detail::address_of(buffer.data() + 3 * page)), 0};
    is_started = true;
    ThreadTeam::run(rings, 1, 3, [&](ThreadTeam::Io& io, auto, auto rank) {
      EXPECT_EQ(
          io.submit({buffer.data() + rank * page, page, (rank + 1) * page}, true, false).status(),
          KernelStatus::ok);
    });
    EXPECT_EQ(failed.size(), 4);
    EXPECT_TRUE(
        same_bytes(download(buffer).substr(0, 3 * page + 512),
                   rig.medium->bytes.substr(page, 3 * page) + rig.medium->bytes.substr(0, 512)));
  }
}

TEST_F(DriveModels, ServeTheirOtherNamespacesBesideABrokenAndAZonedOne) {
  model().read = [](auto offset, auto value) {
    return offset == cap_high ? value | 1U << 11 : value;
  };
  model().run = [](const Exchange& one) {
    if (one.identifies(0) && one.command[1] == 1) return one.answer(0x4006);
    if (!one.identifies(3) || one.command[1] != 2) return one.serve();
    one.answer(0);
    std::memset(one.data(), 0, page);
    one.put<std::uint32_t>(0, 1 | 8 << 8);  // an EUI-64, and then the command set
    one.put<std::uint64_t>(12, 4 | 1 << 8 | std::uint64_t{2} << 32);
  };
  const auto medium = std::make_shared<MemoryMedium>(random_bytes(page));
  const auto controller = std::make_shared<nvme::Controller>(
      "rig", std::make_unique<Controller>(
                 nvme::SoftwareSettings{{{medium, 1}, {medium, 2}, {medium, 3}}}));
  const auto opening = [&](std::optional<std::uint32_t> id) {
    return [&, id] { const detail::NvmeDrive drive("rig", controller, id); };
  };
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "Internal Error", opening(std::nullopt)))
      << "another one must not become the first";
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "it is zoned", opening(2)));
  Bytes found(page, 0);
  detail::NvmeDrive("rig", controller, 3)
      .move({Direction::read, reinterpret_cast<std::byte*>(found.data()), page, 0});
  EXPECT_TRUE(same_bytes(found, medium->bytes));
}

TEST_F(DriveModels, WithNoWriteCacheGetNoFlush) {
  model().run = [](const Exchange& one) {
    one.queue != 0 && one.opcode() == 0 ? one.answer(0x4001) : one.serve();
    if (one.identifies(1)) one.put<std::uint8_t>(525, 0);
  };
  ModelRig rig;
  rig.move(Direction::write, buffer_with(Space::host, "x"), 0);
  EXPECT_NO_THROW(rig.state->volume.sync());
}

}  // namespace
}  // namespace sluice::test
