// Checks the tables of docs/paths.md, row by row. The planner performs no I/O, so these tests need
// no hardware.

#include "plan/planner.hpp"

#include "support/spaces.hpp"

namespace sluice::test {
namespace {

using detail::AccessMethod;
using detail::CacheResidency;
using detail::Executor;
using detail::Step;

/// By default, describes a cached file on a local disk of a machine with 16 CPUs.
struct MockDrive {
  detail::DriveTraits traits{.is_file = true, .grows = true, .may_be_mapped = true};
  std::string own_name = "made-up";
};

struct Machine : MockDrive, detail::Facts {
  Machine() : Facts(traits, own_name) {}

  unsigned cpu_count = 16;
  CacheResidency cache = CacheResidency::warm;
  bool is_replacing = false;
  bool has_queues = true;
  bool reaches_devices = false;
  bool has_mapping = false;
  bool has_buffer = false;
  bool has_guard = true;

  static void require(bool holds) {
    if (!holds) throw Error(ErrorKind::unavailable, "made up");
  }
  unsigned cpus() override { return cpu_count; }
  bool are_cpus_busy() override { return false; }
  std::uint64_t bytes_to_follow() override { return 0; }
  CacheResidency cache_residency() override { return cache; }
  bool is_bound_for_drive() override { return is_replacing; }
  void require_queues() override { require(has_queues); }
  void require_reach() override { require(reaches_devices); }
  void require_vendor(bool /*uncached*/) override {}
  detail::Alignment queue_alignment() override { return {512, 4096}; }
  bool vendor_may_bypass_cache() override { return false; }
  bool export_may_migrate() override { return false; }
  bool has_registered_mapping() override { return has_mapping; }
  bool has_pinned_mapping() override { return has_mapping; }
  bool has_any_registered_mapping() override { return has_mapping; }
  bool has_registered_buffer() override { return has_buffer; }
  bool has_lookup_mapping() override { return true; }
  bool is_guarded() override { return has_guard; }
};

using Chosen = std::pair<Executor, AccessMethod>;
constexpr Chosen staged_cached{Executor::staged, AccessMethod::calls};
constexpr Chosen staged_uncached{Executor::staged, AccessMethod::queue};
constexpr Chosen in_place{Executor::queued, AccessMethod::queue};
constexpr Chosen by_calls{Executor::cpu_copy, AccessMethod::calls};

class Planner : public testing::Test {
 protected:
  /// The planner never accesses this memory.
  [[nodiscard]] detail::Segments range(std::size_t size, std::uint64_t offset = 0) const {
    return detail::Segments::one(memory_.data() + offset % 4096, {offset, size});
  }

  detail::Segments rows(std::size_t count, std::size_t size) {
    offsets_.resize(count);
    for (std::size_t i = 0; i < count; ++i) offsets_[i] = (count - 1 - i) * mib;
    detail::Segments segments = range(count * size);
    segments.ranges = {{0, count * mib}, offsets_, size};
    return segments;
  }

  std::vector<Step> steps(Space space, const detail::Segments& segments,
                          const Options& options = {}) {
    const detail::Transfer transfer{direction_, segments, space, options, purpose_, request_bytes_};
    require_path(transfer, machine_);
    const detail::Plan plan = make_plan(transfer, segments.whole(), machine_, ruled_out_);
    return {plan.begin(), plan.end()};
  }

  Step step(Space space, std::size_t size, const Options& options = {}) {
    return steps(space, range(size), options).front();
  }

  /// The planner's choices for device memory and for host memory, in that order.
  using Both = std::pair<Chosen, Chosen>;
  Both choices(const detail::Segments& segments, const Options& options = {}) {
    const Step on_device = steps(Space::cuda, segments, options).front();
    const Step on_host = steps(Space::host, segments, options).front();
    return {{on_device.executor, on_device.access}, {on_host.executor, on_host.access}};
  }

  static std::tuple<unsigned, unsigned, std::size_t> tuning(const Step& step) {
    return {step.threads, step.depth, step.piece};
  }

  Machine machine_;
  std::uint64_t request_bytes_ = 0;
  Direction direction_ = Direction::read;
  detail::Purpose purpose_ = detail::Purpose::ordinary;
  detail::RuledOut ruled_out_;
  const Buffer memory_{Space::host, 8192};
  std::vector<std::uint64_t> offsets_;
};

TEST_F(Planner, AutoReadsOutOfAHeldMapping) {
  machine_.has_mapping = true;
  machine_.cache = CacheResidency::cold;
  const Chosen by_cpu{Executor::cpu_copy, AccessMethod::registered_mapping};
  for (const std::size_t size : {std::size_t{1}, gib})
    EXPECT_EQ(choices(range(size)),
              Both({Executor::device_copy, AccessMethod::registered_mapping}, by_cpu));
  EXPECT_EQ(choices(rows(100, 4096)),
            Both({Executor::staged, AccessMethod::registered_mapping}, by_cpu));
  machine_.has_guard = false;
  EXPECT_EQ(choices(range(kib)).second, by_calls);
}

TEST_F(Planner, AutoReadsLargeColdRangesPastTheCache) {
  machine_.cache = CacheResidency::cold;
  EXPECT_EQ(choices(range(4 * mib)), Both(staged_uncached, in_place));
  EXPECT_EQ(choices(range(4 * mib - 1)), Both(staged_cached, by_calls));
  EXPECT_EQ(choices(range(gib), {.page_cache = PageCache::use}), Both(staged_cached, by_calls));
  machine_.cache = CacheResidency::mixed;
  EXPECT_EQ(choices(range(gib)), Both(staged_cached, by_calls));
}

TEST_F(Planner, AutoReadsManyColdBlocksPastTheCache) {
  machine_.cache = CacheResidency::cold;
  EXPECT_EQ(choices(rows(64, 4096)), Both(staged_uncached, in_place));
  EXPECT_EQ(choices(rows(63, 4096)), Both(staged_cached, by_calls));
  EXPECT_EQ(choices(rows(5000, 1000)), Both(staged_cached, by_calls));
}

TEST_F(Planner, AutoWritesPastTheCacheOnlyWhatIsLargeAndBoundForTheDrive) {
  direction_ = Direction::write;
  EXPECT_EQ(choices(range(gib)), Both(staged_cached, by_calls));
  machine_.is_replacing = true;
  EXPECT_EQ(choices(range(4 * mib)), Both(staged_uncached, in_place));
  EXPECT_EQ(choices(range(4 * mib - 1)), Both(staged_cached, by_calls));
  machine_.has_mapping = true;
  EXPECT_EQ(choices(range(gib)), Both(staged_cached, by_calls));
}

TEST_F(Planner, AutoLooksManySmallCachedRangesUpInAKeptMapping) {
  EXPECT_EQ(choices(rows(1024, 8 * kib)), Both({Executor::staged, AccessMethod::lookup_mapping},
                                               {Executor::cpu_copy, AccessMethod::lookup_mapping}));
  EXPECT_EQ(choices(rows(1023, 8 * kib)), Both(staged_cached, by_calls));
  EXPECT_EQ(choices(rows(1024, 8 * kib + 1)), Both(staged_cached, by_calls));
  machine_.traits.may_be_mapped = false;
  EXPECT_EQ(choices(rows(1024, 8 * kib)), Both(staged_cached, by_calls));
}

TEST_F(Planner, TheShortRowsOfOneTileAreLookupsIfItsArrayIsLarge) {
  purpose_ = detail::Purpose::through_buffer;
  request_bytes_ = 8 * mib;
  EXPECT_EQ(steps(Space::host, rows(256, 5 * kib)).front().access, AccessMethod::lookup_mapping);
  EXPECT_EQ(steps(Space::host, rows(256, 9 * kib)).front().access, AccessMethod::calls);
  --request_bytes_;
  EXPECT_EQ(steps(Space::host, rows(256, 5 * kib)).front().access, AccessMethod::calls);
}

TEST_F(Planner, AutoStagesShortRowsOfHostMemory) {
  const auto host_choice = [&](std::size_t row) {
    detail::StridedLayout strided{row};
    strided.add_axis(100, row + 1);
    detail::Segments segments = range(100 * row);
    segments.places.rows = &strided;
    return choices(segments).second;
  };
  EXPECT_EQ(host_choice(16 * kib - 1), staged_cached);
  EXPECT_EQ(host_choice(16 * kib), by_calls);
  purpose_ = detail::Purpose::awaited_by_stream;
  EXPECT_EQ(host_choice(8), by_calls);
}

TEST_F(Planner, AutoDoesWithoutQueuesButANamedPathDoesNot) {
  machine_.cache = CacheResidency::cold;
  machine_.has_queues = false;
  EXPECT_EQ(choices(range(gib)), Both(staged_cached, by_calls));
  for (const Options& options : {Options{Path::direct}, Options{.page_cache = PageCache::bypass}})
    EXPECT_TRUE(
        fails_with(ErrorKind::unavailable, "made up", [&] { step(Space::host, 1, options); }));
}

TEST_F(Planner, FewCoresStageOutOfAMapping) {
  const auto reach_with = [&](unsigned cpus, std::size_t size = gib) {
    machine_.cpu_count = cpus;
    return step(Space::cuda, size).access;
  };
  EXPECT_EQ(reach_with(12), AccessMethod::calls);
  EXPECT_EQ(reach_with(11), AccessMethod::own_mapping);
  EXPECT_EQ(reach_with(4, 4 * mib - 1), AccessMethod::calls);
  machine_.has_guard = false;
  EXPECT_EQ(reach_with(4), AccessMethod::calls);
}

TEST_F(Planner, OnlyVeryFewCoresStorePastTheirCachesAllAlong) {
  using detail::Streaming;
  EXPECT_EQ(step(Space::cuda, gib, {.threads = 4}).streaming, Streaming::also_while_gpu_waits);
  EXPECT_EQ(step(Space::cuda, gib, {.threads = 8}).streaming, Streaming::in_tail);
  EXPECT_EQ(step(Space::cuda, gib).streaming, Streaming::never);
  EXPECT_EQ(steps(Space::cuda, rows(4096, 4096))[0].streaming, Streaming::in_tail);
  EXPECT_EQ(steps(Space::cuda, rows(4096, 512))[0].streaming, Streaming::never);
}

TEST_F(Planner, EveryGuessThatFailsLeadsToAPlanWithNone) {
  machine_.cpu_count = 4;
  machine_.has_mapping = machine_.reaches_devices = true;
  for (const bool is_file : {true, false}) {
    for (const CacheResidency cache : {CacheResidency::cold, CacheResidency::warm}) {
      for (const Space space : {Space::host, Space::cuda}) {
        machine_.traits.is_file = is_file;
        machine_.cache = cache;
        ruled_out_ = {};
        int guesses = 0;
        for (Step next = step(space, gib); next.is_optional && guesses < 9;
             next = step(space, gib), ++guesses)
          rule_out(next, machine_.traits, ruled_out_);
        EXPECT_TRUE(guesses >= 1 && guesses <= 2) << guesses;
        EXPECT_EQ(step(space, gib).access, AccessMethod::calls);
      }
    }
  }
}

TEST_F(Planner, ANamedPathRunsAsNamed) {
  for (const CacheResidency cache : {CacheResidency::cold, CacheResidency::warm}) {
    machine_.cache = cache;
    EXPECT_EQ(step(Space::cuda, gib, {Path::naive}).executor, Executor::plain);
    EXPECT_EQ(step(Space::host, gib, {Path::staged}).executor, Executor::staged);
    EXPECT_EQ(step(Space::cuda, gib, {Path::cufile}).executor, Executor::vendor);
    EXPECT_EQ(choices(range(gib), {Path::mapped}),
              Both({Executor::device_copy, AccessMethod::own_mapping},
                   {Executor::cpu_copy, AccessMethod::own_mapping}));
    EXPECT_EQ(step(Space::host, gib, {Path::direct}).executor, Executor::queued);
    EXPECT_FALSE(step(Space::host, gib, {Path::direct}).is_optional);
    EXPECT_FALSE(step(Space::host, gib, {Path::mapped}).is_optional);
  }
}

TEST_F(Planner, DirectBouncesEdgesLastAndAnUnalignedBody) {
  const std::vector<Step> split = steps(Space::host, range(mib, 100), {Path::direct});
  ASSERT_EQ(split.size(), 3);
  EXPECT_TRUE(split[0].executor == Executor::queued && !split[0].is_bounced);
  EXPECT_EQ(std::pair(split[0].part.offset, split[0].part.size), std::pair(3996UL, mib - 4096));
  EXPECT_TRUE(split[1].is_bounced && split[1].part.size == 3996);
  EXPECT_TRUE(split[2].is_bounced && split[2].part.size == 100);

  const Step shifted =
      steps(Space::host, detail::Segments::one(memory_.data() + 8, {0, mib}), {Path::direct})[0];
  EXPECT_TRUE(shifted.executor == Executor::staged && shifted.is_bounced);
  EXPECT_EQ(steps(Space::host, rows(5, 1000), {Path::direct})[0].executor, Executor::each_range);
}

TEST_F(Planner, OnAControllerAutoExportsOnlyWhatIsLargeOrRegistered) {
  machine_.traits = {.needs_mapping = true};
  EXPECT_EQ(choices(range(gib)), Both(staged_uncached, in_place));
  machine_.reaches_devices = true;
  EXPECT_EQ(choices(range(4 * mib)), Both(in_place, in_place));
  EXPECT_EQ(choices(range(mib)), Both(staged_uncached, in_place));
  machine_.has_buffer = true;
  EXPECT_EQ(choices(range(mib)), Both(in_place, in_place));
}

TEST_F(Planner, TunesAsTheTableSays) {
  EXPECT_EQ(tuning(step(Space::cuda, gib)), std::tuple(16, 8, 512 * kib));
  EXPECT_EQ(step(Space::cuda, mib).piece, 64 * kib);
  EXPECT_EQ(tuning(step(Space::cuda, gib, {.threads = 8})), std::tuple(8, 4, 2 * mib));
  EXPECT_EQ(tuning(step(Space::host, gib, {Path::direct})), std::tuple(1, 32, mib));
  EXPECT_EQ(tuning(step(Space::cuda, gib, {.page_cache = PageCache::bypass})),
            std::tuple(1, 32, mib));
  EXPECT_EQ(tuning(step(Space::cuda, gib, {Path::mapped})), std::tuple(1, 1, 32 * mib));
  EXPECT_EQ(tuning(step(Space::cuda, gib, {Path::cufile})), std::tuple(16, 1, 4 * mib));
  EXPECT_EQ(step(Space::cuda, mib, {Path::cufile}).piece, 128 * kib);
  EXPECT_EQ(tuning(step(Space::cuda, gib, {Path::staged, 3, 5, 777})), std::tuple(3, 5, 777));
  direction_ = Direction::write;
  EXPECT_EQ(tuning(step(Space::cuda, gib)), std::tuple(1, 3, mib));
  direction_ = Direction::read;
  machine_.traits = {.served_by_cpu = true};
  EXPECT_EQ(tuning(step(Space::host, gib)), std::tuple(16, 2, mib));
  EXPECT_EQ(step(Space::host, mib).threads, 1);
}

}  // namespace
}  // namespace sluice::test
