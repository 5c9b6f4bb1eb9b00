// Fuzzes the driver with a controller that describes itself wrongly, and the software controller
// with a driver that sends invalid commands.

#include <algorithm>
#include <array>
#include <set>

#include "nvme/rig.hpp"
#include "support/rng.hpp"

namespace sluice::test {
namespace {

using detail::address_of;

/// Corrupts each Identify page after the controller has written it and before the driver reads it.
class LyingController : public nvme::SoftwareController {
 public:
  using SoftwareController::SoftwareController;

  void lend_thread(std::uint16_t queue) override {
    if (!try_serve(queue) || queue != 0) return;
    constexpr std::size_t asq = 0x28;
    constexpr std::size_t aqa = 0x24;
    const auto* ring = as_pointer<const nvme::Submission>(
        read_register(asq) | std::uint64_t{read_register(asq + 4)} << 32);
    const nvme::Submission& command = ring[answered_++ % ((read_register(aqa) & 0xfff) + 1)];
    if (command.opcode != 6) return;
    // Offsets that the driver reads: a size or an id, text, the format's index, MDTS and the
    // format.
    constexpr std::array<std::size_t, 14> read_by_driver{0,  1,  4,  6,  7,   25,  26,
                                                         30, 64, 77, 77, 196, 198, 198};
    auto* data = as_pointer<std::uint8_t>(command.prp1);
    // A fully random page is rare, since a list of 1,024 namespaces takes 1,024 commands.
    if (rng->one_in(200)) std::memcpy(data, random_bytes(page, rng->below(1000)).data(), page);
    for (std::uint64_t edits = rng->below(3); edits > 0; --edits) {
      data[rng->one_in(4) ? rng->below(page) : rng->among(read_by_driver)] =
          static_cast<std::uint8_t>(rng->one_in(2) ? rng->any() : rng->below(20));
    }
  }

  static inline Rng* rng = nullptr;

 private:
  template <class Value>
  static Value* as_pointer(std::uint64_t bus_address) {
    return reinterpret_cast<Value*>(bus_address);  // NOLINT(performance-no-int-to-ptr)
  }

  std::size_t answered_ = 0;
};

TEST(Fuzz, IdentifyData) {
  Rng rng;
  LyingController::rng = &rng;
  const Bytes guard(3 * page, 'g');
  const std::uint64_t rounds = soak_operations() / 10;
  std::uint64_t refused = 0;
  for (std::uint64_t round = 0; round < rounds && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const Buffer buffer = buffer_with(Space::host, guard);
    try {
      Rig<LyingController> rig({.queue_entries = 4, .io_queues = 1}, 4 * page);
      const ControllerIdentity& identity = rig.controller->identity();
      for (const char letter : identity.model + identity.serial + identity.firmware)
        EXPECT_TRUE(letter >= ' ' && letter <= '~');
      const NamespaceIdentity& space = identity.namespaces.at(0);
      EXPECT_GE(space.block_size, 512);
      EXPECT_EQ(rig.state->volume.size() / space.block_size, space.blocks);
      rig.move(Direction::read, buffer.span(page, page), 0);
      // No driver can detect a block size that is wrong but plausible.
      if (space.block_size == 512) {
        EXPECT_TRUE(
            same_bytes(download(buffer.span(page, page)), rig.medium->bytes.substr(0, page)));
      }
    } catch (const Error&) {
      ++refused;
    }
    EXPECT_TRUE(same_bytes(download(buffer).replace(page, page, page, 'g'), guard));
  }
  EXPECT_GT(refused, rounds / 10);
  EXPECT_LT(refused, rounds - rounds / 10);
  LyingController::rng = nullptr;
}

/// Memory for commands to point at. Bus addresses are host addresses, and the controller follows
/// any address, like a drive with no IOMMU. The fuzzer therefore uses only this memory, or null.
class Arena {
 public:
  explicit Arena(Rng& rng) : rng_(rng) {}

  /// Gives `entry` data pointers that may be misaligned or null.
  void point(nvme::Submission& entry) {
    auto* list = reinterpret_cast<std::uint64_t*>(memory_.data() + lists);
    constexpr std::size_t slots = nvme::entries_per_list_page;
    for (std::size_t slot = 0; slot < list_pages * slots; ++slot) {
      list[slot] = slot % slots == slots - 1 ? address_in(lists, list_pages, 20)
                                             : address_in(data, data_pages, 100);
    }
    entry.prp1 = address_in(data, data_pages, 4);
    // A PRP list also serves as data. The list often starts just before its link to the next page.
    entry.prp2 = address_in(lists, list_pages, 10);
    if (entry.prp2 != 0 && entry.prp2 % page == 0 && rng_.one_in(2))
      entry.prp2 += page - 8 * (1 + rng_.below(8));
  }

  [[nodiscard]] bool has_whole_guards() const {
    const Bytes guard(page, 'g');
    return download(memory_.span(0, page)) == guard && download(memory_.span(end, page)) == guard;
  }

 private:
  static constexpr std::size_t data_pages = 8;
  static constexpr std::size_t list_pages = 2;
  static constexpr std::size_t data = page;
  static constexpr std::size_t lists = data + data_pages * page;
  static constexpr std::size_t end = lists + list_pages * page;

  std::uint64_t address_in(std::size_t start, std::size_t pages, std::uint64_t odd_one_in) {
    const std::uint64_t address = address_of(memory_.data()) + start + rng_.below(pages) * page;
    if (!rng_.one_in(odd_one_in)) return address;
    return rng_.one_in(4) ? 0 : address + (rng_.below(page) & ~rng_.below(8));
  }

  Rng& rng_;
  const Buffer memory_ = buffer_with(Space::host, Bytes(end + page, 'g'));
};

/// Usually returns `likely`, so that a command passes the earlier checks and reaches later ones.
std::uint32_t mostly(Rng& rng, std::uint64_t likely) {
  return static_cast<std::uint32_t>(rng.one_in(10) ? rng.awkward() : likely);
}

TEST(Fuzz, IoCommands) {
  constexpr std::size_t block = 512;
  Rng rng;
  Arena arena(rng);
  Rig rig({.queue_entries = 5, .io_queues = 1, .transfer_limit_power = 3}, 64 * kib + 100);
  const Bytes& stored = rig.medium->bytes;
  const std::uint64_t blocks = detail::divide_up(stored.size(), block);
  std::set<unsigned> statuses;
  for (std::uint64_t round = 0; round < soak_operations() && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const nvme::Controller::Lease queue(*rig.controller, 1);
    nvme::Submission& entry = queue->engine().prepare(
        static_cast<std::uint8_t>(mostly(rng, rng.below(3))), mostly(rng, 1));
    entry.flags = static_cast<std::uint8_t>(mostly(rng, 0));
    entry.dword10 = mostly(rng, rng.below(blocks + 2));
    entry.dword11 = mostly(rng, 0);
    entry.dword12 = mostly(rng, rng.below(70));
    arena.point(entry);
    const nvme::Submission sent = entry;
    Bytes expected = stored;
    const unsigned status = queue->wait().status();
    statuses.insert(status);

    const std::uint64_t first = sent.dword10 | std::uint64_t{sent.dword11} << 32;
    const std::uint64_t count = (sent.dword12 & 0xffff) + 1;
    const bool is_allowed =
        sent.flags == 0 && sent.namespace_id == 1 && sent.opcode <= 2 &&
        (sent.opcode == 0 || (count <= 64 && count <= blocks - std::min(first, blocks)));
    EXPECT_TRUE(is_allowed || status != 0);
    if (is_allowed && sent.opcode == 1)
      expected.replace(first * block, count * block, stored, first * block, count * block);
    EXPECT_TRUE(same_bytes(stored, expected));
    EXPECT_TRUE(arena.has_whole_guards());
  }
  EXPECT_EQ(statuses, (std::set<unsigned>{0, 0x001, 0x002, 0x00b, 0x013, 0x080}));
  EXPECT_TRUE(same_bytes(rig.read(stored.size() - 100), stored.substr(0, stored.size() - 100)));
}

TEST(Fuzz, AdminCommands) {
  constexpr std::uint32_t slots = 3;
  constexpr std::array<std::uint8_t, 6> known{0x00, 0x01, 0x04, 0x05, 0x06, 0x09};
  Rng rng;
  Arena arena(rng);
  const nvme::SoftwareSettings settings{
      .namespaces = {{std::make_shared<MemoryMedium>(random_bytes(page))}},
      .queue_entries = 16,
      .io_queues = 3};
  nvme::Registers registers("fuzzed", std::make_unique<nvme::SoftwareController>(settings),
                            std::chrono::seconds(30));
  nvme::Queue admin(registers, 0, slots, page);
  registers.enable(admin.submissions_address(), admin.completions_address(), slots);
  std::set<std::uint32_t> submission_queues;
  std::set<std::uint32_t> completion_queues;
  std::set<std::uint8_t> succeeded;
  for (std::uint64_t round = 0; round < soak_operations() && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const auto opcode = static_cast<std::uint8_t>(mostly(rng, rng.among(known)));
    nvme::Submission& entry = admin.engine().prepare(opcode, mostly(rng, rng.below(3)));
    entry.dword10 = mostly(rng, rng.below(18) << 16 | rng.below(8));
    const std::uint32_t id = entry.dword10 & 0xffff;
    entry.dword11 = mostly(rng, id << 16 | 1);
    arena.point(entry);
    const unsigned status = admin.wait().status();
    EXPECT_TRUE(arena.has_whole_guards());
    if (status != 0) continue;
    succeeded.insert(opcode);
    std::set<std::uint32_t>& queues = opcode < 4 ? submission_queues : completion_queues;
    if (opcode == 0x01 || opcode == 0x05) {
      EXPECT_TRUE(id >= 1 && id <= settings.io_queues && queues.insert(id).second);
    } else if (opcode == 0x00 || opcode == 0x04) {
      EXPECT_EQ(queues.erase(id), 1);
    }
    EXPECT_TRUE(std::includes(completion_queues.begin(), completion_queues.end(),
                              submission_queues.begin(), submission_queues.end()));
  }
  EXPECT_EQ(succeeded, std::set(known.begin(), known.end()));
  registers.check_health();
}

}  // namespace
}  // namespace sluice::test
