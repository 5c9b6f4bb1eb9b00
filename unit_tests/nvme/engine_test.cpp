#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "nvme/rig.hpp"

namespace sluice::test {
namespace {

constexpr std::uint64_t unused = 0xdeadbeef;

/// Returns a synthetic bus address. No two consecutive pages are adjacent on the bus.
std::uint64_t mock_bus_address(std::uintptr_t address) {
  return (address / page * 7919 % (std::uint64_t{1} << 40) + 1) * 2 * page + address % page;
}

class PrpList {
 public:
  PrpList(std::uintptr_t data, std::uint32_t size)
      : slots_(std::size_t{nvme::list_pages_for(size)} * 512),
        memory_(Space::host, (slots_ + 512) * 8) {
    std::fill_n(list(), slots_ + 512, unused);
    nvme::set_prps(entry, data, size, mock_bus_address, list(), mock_bus_address);
  }

  [[nodiscard]] std::uint64_t* list() const {
    return reinterpret_cast<std::uint64_t*>(memory_.data());
  }

  /// Follows the PRP list as a controller would, and returns the pages after the first.
  [[nodiscard]] std::vector<std::uint64_t> follow(std::size_t pages) const {
    if (pages == 0) return {};
    if (pages == 1) return {entry.prp2};
    std::map<std::uint64_t, const std::uint64_t*> list_pages;
    for (std::size_t at = 0; at < slots_; at += 512)
      list_pages[mock_bus_address(detail::address_of(list() + at))] = list() + at;
    std::vector<std::uint64_t> found;
    for (const std::uint64_t* current = list_pages.at(entry.prp2);;
         current = list_pages.at(current[511])) {
      const std::size_t left = pages - found.size();
      found.insert(found.end(), current, current + (left <= 512 ? left : 511));
      if (left <= 512) return found;
    }
  }

  [[nodiscard]] bool stayed_inside() const {
    return std::count(list() + slots_, list() + slots_ + 512, unused) == 512;
  }

  nvme::Submission entry;

 private:
  std::size_t slots_;
  Buffer memory_;
};

TEST(Prps, NameEveryPageOfAnyTransferInOrder) {
  std::mt19937_64 random(20261225);
  for (int round = 0; round < 5000; ++round) {
    // Half of the sizes are near the end of a PRP list page.
    const std::uint64_t pages =
        round % 2 == 0 ? random() % 1100 : random() % 3 * 511 + random() % 5;
    const auto size = static_cast<std::uint32_t>(
        std::max<std::uint64_t>(512, pages * page + random() % 2 * (random() % 8 * 512)));
    const std::uintptr_t data =
        (random() % 100'000 + 1) * page + random() % 2 * (random() % 1024 * 4);
    std::vector<std::uint64_t> expected;
    for (std::uint64_t at = (data / page + 1) * page; at < data + size; at += page)
      expected.push_back(mock_bus_address(at));

    const PrpList built(data, size);
    ASSERT_EQ(built.entry.prp1, mock_bus_address(data));
    ASSERT_EQ(built.follow(expected.size()), expected) << size << " bytes at " << data;
    ASSERT_TRUE(built.stayed_inside()) << size << " bytes at " << data;
  }
}

TEST(Prps, TheLastSlotIsALinkOnlyIfMoreThanOnePageRemains) {
  EXPECT_EQ(PrpList(page, 513 * page).list()[511], mock_bus_address(513 * page));
  const PrpList chained(page, 514 * page);
  EXPECT_EQ(chained.list()[511], mock_bus_address(detail::address_of(chained.list() + 512)));
}

TEST(Rings, DoorbellsAreWrittenOnceForABatch) {
  std::array<nvme::Submission, 4> submissions{};
  std::array<nvme::Completion, 4> completions{};
  std::array<std::uint32_t, 4> ids{};
  std::uint32_t tail = 0;
  std::uint32_t head = 0;
  nvme::QueuePair ring({submissions.data(), completions.data(), &tail, &head, ids.data(), 4});
  while (!ring.is_full()) ring.prepare(0, 1);
  EXPECT_EQ(tail, 0);
  ring.ring();
  EXPECT_EQ(tail, 3);

  nvme::Completion completion;
  EXPECT_EQ(ring.reap(completion), nvme::QueuePair::Reaped::nothing);
  // Completes commands out of order, and then completes one command a second time.
  completions[0].tail_word = completions[1].tail_word = submissions[2].id | 1U << 16;
  EXPECT_EQ(ring.reap(completion), nvme::QueuePair::Reaped::completion);
  EXPECT_EQ(ring.reap(completion), nvme::QueuePair::Reaped::unknown_id);
  tail = unused;
  ring.ring();
  EXPECT_EQ(head, 1);
  EXPECT_EQ(tail, unused);
}

/// Serves I/O on its own thread, as a drive does, so that only the engine's barriers order the two
/// sides. ThreadSanitizer checks those barriers.
class SelfDriven : public nvme::SoftwareController {
 public:
  using SoftwareController::SoftwareController;

  void lend_thread(std::uint16_t queue) override {
    if (queue == 0) SoftwareController::lend_thread(0);
  }

  [[nodiscard]] std::jthread serve_in_background(std::uint16_t queue) {
    return std::jthread([this, queue](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield())
        SoftwareController::lend_thread(queue);
    });
  }
};

class RingsOfSize : public testing::TestWithParam<std::uint32_t> {};

TEST_P(RingsOfSize, CompleteEachCommandOnceOverManyWraps) {
  const std::uint32_t slots = GetParam();
  constexpr std::uint32_t commands = 3000;
  Rig<SelfDriven> rig({.queue_entries = slots, .doorbell_stride_power = slots % 3}, 4 * mib);
  const Buffer landed(Space::host, std::size_t{commands} * 512);
  const nvme::Controller::Lease queue(*rig.controller, max_depth);
  ASSERT_EQ(queue->engine().capacity(), slots - 1) << "more than the controller allows is clamped";
  const std::jthread drive = rig.software->serve_in_background(queue->id());

  std::mt19937 random(slots);
  std::map<std::uint16_t, std::uint32_t> block_by_id;
  for (std::uint32_t sent = 0, done = 0; done < commands;) {
    for (auto batch = random() % slots; batch > 0 && sent < commands && !queue->engine().is_full();
         --batch, ++sent) {
      nvme::Submission& entry =
          queue->engine().prepare(static_cast<std::uint8_t>(nvme::IoOpcode::read), 1);
      nvme::set_blocks(entry, sent, 1);
      queue->set_data(entry, landed.data() + std::size_t{sent} * 512, 512, queue->own_mapping());
      ASSERT_TRUE(block_by_id.emplace(entry.id, sent).second) << "an id was given out twice";
    }
    for (auto batch = random() % slots; batch > 0 && done < sent; --batch, ++done) {
      const nvme::Completion completion = queue->wait();
      ASSERT_EQ(completion.status(), 0);
      const std::size_t at = std::size_t{block_by_id.at(completion.id())} * 512;
      ASSERT_EQ(std::memcmp(landed.data() + at, &rig.medium->bytes[at], 512), 0);
      block_by_id.erase(completion.id());
    }
  }
  EXPECT_FALSE(queue->poll().has_value());
}

INSTANTIATE_TEST_SUITE_P(nvme, RingsOfSize, testing::Values(2, 3, 64));

}  // namespace
}  // namespace sluice::test
