#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "kokkos/kernel_faults.hpp"
#include "kokkos/kernel_jobs.hpp"
#include "kokkos/places.hpp"
#include "support/stripes.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

using namespace std::chrono_literals;

constexpr std::size_t mib = 1 << 20;
constexpr std::array all_styles{Style::whole, Style::each, Style::tickets, Style::ticket_each};

template <class Place>
class Kernels : public testing::Test {
 protected:
  using Exec = typename Place::execution_space;
  using Memory = typename Place::memory_space;

  Receipt expect_done(const std::vector<Job>& jobs, Launch launch,
                      const KernelOptions& options = {.rings = 4}) {
    SCOPED_TRACE(testing::Message() << "style " << static_cast<int>(launch.style) << ", writes "
                                    << launch.writes << ", threads " << launch.threads);
    return expect_jobs_done<Exec, Memory>(
        storage_, stored_, [&] { return contents_of(file_); }, jobs, launch, options);
  }

  Scratch scratch_;
  Bytes stored_ = random_bytes(6 * mib + 77);
  const std::string file_ = scratch_.file(stored_);
  Storage storage_{file_, Mode::update};
};

TYPED_TEST_SUITE(Kernels, Places);

TYPED_TEST(Kernels, MoveEverySizeFromOneTo48PagesWithAnyTeam) {
  // The second layout starts inside a 64 KiB page, and inside a block.
  for (const Job first : {Job{0, 0, 4096}, Job{65536 - 4096 + 132, 0, 1000}}) {
    for (const int threads : {1, 31, 32, 33, 0}) {
      for (const bool writes : {false, true}) {
        const Style style = all_styles.at((threads + writes + first.offset / 1000) % 4);
        this->expect_done(in_a_row(one_to_48_pages(), first, 512), {style, writes, threads});
      }
    }
  }
}

TYPED_TEST(Kernels, MoveRangesOfAStripedStorage) {
  using Exec = typename TypeParam::execution_space;
  using Memory = typename TypeParam::memory_space;
  const StripeFiles members(this->scratch_, this->stored_, 3, 65536);
  const Storage storage = Storage::striped(members.names(1), members.stripe, Mode::update);
  const auto jobs = in_a_row({1, 4096, 65537, 700, 1'200'001}, {3, 0, 65000}, 0);
  for (const bool registered : {false, true}) {
    std::optional<Registration> registration;
    if (registered) registration.emplace(storage, Space::host);
    for (const bool writes : {false, true}) {
      const Receipt receipt =
          expect_jobs_done<Exec, Memory>(storage, this->stored_, [&] { return members.collect(); },
                                         jobs, {Style::whole, writes}, {.rings = 4});
      EXPECT_EQ(receipt.route(), Route::emulated);
    }
  }
  const auto memory = view_with<Memory>(Bytes(mib, 'g'));
  KernelReader reader(Exec(), storage, memory, {.rings = 4});
  std::filesystem::resize_file(members.files[2], 100);
  (void)run_jobs<Exec>(reader.handle(), memory.data(), {{0, mib, 0}}, {});
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "member2", [&] { (void)reader.finish(); }));
}

TYPED_TEST(Kernels, MoveAnyRangeInEveryStyleWithAndWithoutARegistration) {
  std::vector<std::uint64_t> sizes{0, 1, 2, 15, 16, 17, 511, 512, 513, 4095, 4097, 1'200'001};
  // Neighbouring jobs share blocks, and a write must not lose its neighbour's bytes.
  for (std::uint64_t size = 3; size < 900; size += 7) sizes.push_back(size);
  std::vector<Job> jobs = in_a_row(sizes, {3, 0, 5}, 0);
  jobs.push_back({jobs.back().place + 2000, 600, this->stored_.size() - 600});
  for (const bool registered : {false, true}) {
    std::optional<Registration> registration;
    if (registered) registration.emplace(this->storage_, Space::host, 1000, 6 * mib - 923);
    for (const Style style : all_styles) {
      for (const bool writes : {true, false}) {
        const Receipt receipt = this->expect_done(jobs, {style, writes, 33},
                                                  {.rings = 3, .depth = 7, .round_bytes = 65536});
        EXPECT_EQ(receipt.bytes(Route::emulated), receipt.bytes());
      }
    }
  }
}

TYPED_TEST(Kernels, CountVectorLanesOnce) {
  for (const Style style : all_styles) {
    for (const bool writes : {true, false})
      this->expect_done(in_a_row(std::vector<std::uint64_t>(50, 3000), {}, 8),
                        {style, writes, 8, 4});
  }
}

TYPED_TEST(Kernels, TenThousandTeamsShareTwoRings) {
  this->expect_done(in_a_row(std::vector<std::uint64_t>(10'000, 512), {}, 0),
                    {Style::whole, false, 32}, {.rings = 2});
  this->expect_done(in_a_row(std::vector<std::uint64_t>(30'000, 200), {}, 0),
                    {Style::tickets, false, 32}, {.rings = 2});
}

TYPED_TEST(Kernels, WorkOnAnEmulatedTargetWithARegistration) {
  this->storage_ = Storage("emulated:" + this->file_, Mode::update);
  const Registration registration(this->storage_, Space::host);
  for (const bool writes : {true, false})
    this->expect_done(in_a_row(one_to_48_pages(), {}, 0), {Style::each, writes, 32});
}

TYPED_TEST(Kernels, GetAStatusForARangeThatIsNotTheirsAndTouchNothing) {
  using Exec = typename TestFixture::Exec;
  const Bytes guard(3 * 4096, 'g');
  const auto whole = view_with<typename TestFixture::Memory>(guard);
  const auto memory = Kokkos::subview(whole, std::make_pair(4096, 8192));
  KernelReader reader(Exec(), this->storage_, memory, {.rings = 1});
  const std::uint64_t size = this->stored_.size();
  const std::array<std::pair<Job, KernelStatus>, 6> cases{
      {{{0, 100, size - 99}, KernelStatus::outside_target},
       {{0, 100, ~std::uint64_t{0} - 50}, KernelStatus::outside_target},
       {{-1, 100, 0}, KernelStatus::outside_memory},
       {{1, 4096, 0}, KernelStatus::outside_memory},
       {{4096, 1, 0}, KernelStatus::outside_memory},
       {{8, std::uint64_t{1} << 62, 0}, KernelStatus::outside_memory}}};
  for (const auto& [job, status] : cases) {
    for (const Style style : all_styles) {
      for (const bool writes : {false, true}) {
        EXPECT_EQ(
            run_jobs<Exec>(reader.handle(), memory.data(), {job}, {style, writes, 33}).statuses[0],
            status);
        const bool past_target = status == KernelStatus::outside_target;
        EXPECT_TRUE(fails_with(past_target ? ErrorKind::out_of_range : ErrorKind::invalid_argument,
                               past_target ? "holds only " + std::to_string(size) : "not inside",
                               [&] { reader.finish(); }));
      }
    }
  }
  EXPECT_TRUE(same_bytes(bytes_in(whole), guard));
  EXPECT_TRUE(same_bytes(contents_of(this->file_), this->stored_));
  run_jobs<Exec>(reader.handle(), memory.data(), {{0, 4096, 9}}, {});
  EXPECT_EQ(reader.finish().bytes(), 4096);
  EXPECT_TRUE(same_bytes(bytes_in(memory), this->stored_.substr(9, 4096)));
}

template <class Exec, class Tile>
void read_in_one_team(const KernelIo& io, const Tile& tile) {
  using Policy = Kokkos::TeamPolicy<Exec>;
  Kokkos::parallel_for(
      "one team", Policy(1, 1),
      KOKKOS_LAMBDA(const typename Policy::member_type& team) { (void)io.read(team, tile, 0); });
}

TYPED_TEST(Kernels, RefuseAStridedTile) {
  using Exec = typename TestFixture::Exec;
  const Kokkos::View<char**, Kokkos::LayoutRight, typename TestFixture::Memory> table("table", 64,
                                                                                      2);
  KernelReader reader(Exec(), this->storage_, table, {.rings = 1});
  read_in_one_team<Exec>(reader.handle(), Kokkos::subview(table, Kokkos::ALL, 1));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "has gaps", [&] { reader.finish(); }));
  const auto seen = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), table);
  EXPECT_TRUE(same_bytes({seen.data(), seen.size()}, Bytes(128, 0)));
}

TYPED_TEST(Kernels, MayNotWriteWhatIsReadOnlyOrReadAnEmptyFile) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(4096, 'w'));
  KernelReader reader(Exec(), Storage(this->file_), memory, {.rings = 1});
  EXPECT_EQ(
      run_jobs<Exec>(reader.handle(), memory.data(), {{0, 512, 0}}, {.writes = true}).statuses[0],
      KernelStatus::read_only);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "reading only", [&] { reader.finish(); }));
  EXPECT_TRUE(same_bytes(contents_of(this->file_), this->stored_));

  KernelReader empty(Exec(), Storage(this->scratch_.file("", "empty")), memory, {.rings = 1});
  run_jobs<Exec>(empty.handle(), memory.data(), {{0, 1, 0}}, {});
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "holds only 0", [&] { empty.finish(); }));
}

TYPED_TEST(Kernels, GetAnErrorStatusOrATruncationAndThenGoOn) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(mib, 'g'));
  make_next_controller_faulty();
  detail::KernelService service(detail::stream_of(Exec()), this->storage_, span_of(memory), true,
                                {.rings = 2, .depth = 3});
  const auto jobs = in_a_row(std::vector<std::uint64_t>(200, 4096), {}, 0);
  for (const Style style : all_styles) {
    inject(ControllerFault::media_error, 20);
    const Outcome outcome =
        run_jobs<Exec>(KernelIo(service.rings()), memory.data(), jobs, {style, false, 32});
    EXPECT_GE(
        std::count(outcome.statuses.begin(), outcome.statuses.end(), KernelStatus::drive_error),
        180);
    EXPECT_TRUE(fails_with(ErrorKind::io, "in a kernel: Unrecovered Read Error",
                           [&] { service.collect(); }));
    inject(ControllerFault::none, 0);
  }
  run_jobs<Exec>(KernelIo(service.rings()), memory.data(), jobs, {});
  EXPECT_EQ(service.collect().bytes(), 200 * 4096);
  EXPECT_TRUE(
      same_bytes(bytes_in(memory).substr(0, 200 * 4096), this->stored_.substr(0, 200 * 4096)));

  ASSERT_EQ(truncate(this->file_.c_str(), 5000), 0);
  EXPECT_EQ(run_jobs<Exec>(KernelIo(service.rings()), memory.data(), jobs, {}).statuses.back(),
            KernelStatus::drive_error);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "was truncated", [&] { service.collect(); }));
}

TYPED_TEST(Kernels, GetTheBytesOrAnErrorFromAMappedFileThatIsCutAndRewritten) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(mib, 'g'));
  const Registration held(this->storage_, Space::host);
  KernelReader reader(Exec(), this->storage_, memory, {.rings = 2});
  const auto jobs = in_a_row(std::vector<std::uint64_t>(64, 4096), {}, 0);

  KernelIo io = reader.handle();
  // Truncates at a boundary of any page size, since only `finish()` detects truncation within a
  // page.
  ASSERT_EQ(truncate(this->file_.c_str(), 16 * 4096), 0);
  const Outcome outcome = run_jobs<Exec>(io, memory.data(), jobs, {Style::tickets});
  for (std::size_t i = 0; i < jobs.size(); ++i)
    EXPECT_EQ(outcome.statuses[i], i < 16 ? KernelStatus::ok : KernelStatus::drive_error) << i;
  put_file(this->file_, this->stored_);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "grown back", [&] { reader.finish(); }));

  // Neither a rewrite between two kernels nor a file that only grows is a failure.
  const Bytes fresh = random_bytes(this->stored_.size(), 7);
  put_file(this->file_, fresh);
  io = reader.handle();
  write(this->storage_, ConstSpan(fresh.data(), 100, Space::host), fresh.size());
  run_jobs<Exec>(io, memory.data(), jobs, {});
  EXPECT_EQ(reader.finish().bytes(), 64 * 4096);
  EXPECT_TRUE(same_bytes(bytes_in(memory).substr(0, 64 * 4096), fresh.substr(0, 64 * 4096)));
}

TYPED_TEST(Kernels, WritePartsOfBlocksWithoutUndoingTheHostsWrites) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(8, 'k'));
  KernelReader reader(Exec(), this->storage_, memory, {.rings = 2});
  std::atomic<bool> is_done = false;
  int undone = 0;
  std::thread host([&] {
    for (std::uint64_t value = 0, found = 0; !is_done; ++value) {
      write(Stream{}, this->storage_, {&value, sizeof value, Space::host}, 16);
      read(Stream{}, {&found, sizeof found, Space::host}, this->storage_, 16);
      undone += found != value ? 1 : 0;
    }
  });
  run_jobs<Exec>(reader.handle(), memory.data(), std::vector(20'000, Job{0, 8, 8}),
                 {Style::whole, true, 1});
  is_done = true;
  host.join();
  reader.finish();
  EXPECT_EQ(undone, 0);
  EXPECT_EQ(contents_of(this->file_).substr(0, 16), this->stored_.substr(0, 8) + Bytes(8, 'k'));
}

TYPED_TEST(Kernels, EndWhenTheControllerStopsAnswering) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(2 * mib, 'g'));
  const auto jobs = in_a_row(std::vector<std::uint64_t>(3000, 600), {}, 0);
  int turn = 0;
  for (const auto fault : {ControllerFault::stall, ControllerFault::wrong_command_id}) {
    for (const Style style : all_styles) {
      make_next_controller_faulty();
      detail::KernelService service(detail::stream_of(Exec()), this->storage_, span_of(memory),
                                    true, {.rings = 2, .timeout = 100ms});
      inject(fault, 50);
      const KernelIo io(service.rings());
      const Outcome outcome = run_jobs<Exec>(io, memory.data(), jobs, {style, ++turn % 3 == 0, 32});
      EXPECT_GE(std::count(outcome.statuses.begin(), outcome.statuses.end(),
                           KernelStatus::controller_lost),
                2900);
      EXPECT_TRUE(fails_with(ErrorKind::timeout, "has been disabled", [&] { service.collect(); }));
      EXPECT_FALSE(is_controller_enabled());
      EXPECT_TRUE(
          fails_with(ErrorKind::timeout, "no valid answer", [&] { (void)service.rings(); }));
      EXPECT_EQ(run_jobs<Exec>(io, memory.data(), {jobs[0]}, {}).statuses[0],
                KernelStatus::controller_lost);
    }
  }
}

TYPED_TEST(Kernels, OnlyAFailureBesideWritesKeepsAFileFromBeingCommitted) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(4096, 'w'));
  for (const bool writes : {false, true}) {
    const Storage out(this->scratch_.path("out"), Mode::replace);
    write(out, memory);
    {
      KernelReader reader(Exec(), out, memory, {.rings = 1});
      run_jobs<Exec>(reader.handle(), memory.data(), {{0, 512, 4000}}, {.writes = writes});
    }
    if (writes) {
      EXPECT_TRUE(fails_with(ErrorKind::io, "a write to it failed", [&] { out.commit(); }));
    } else {
      out.commit();
    }
  }
}

TYPED_TEST(Kernels, ATicketThatIsDroppedBlocksNoOneAndIsReported) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(mib, 'g'));
  KernelReader reader(Exec(), this->storage_, memory, {.rings = 2});
  run_jobs<Exec>(reader.handle(), memory.data(),
                 in_a_row(std::vector<std::uint64_t>(1000, 512), {}, 0),
                 {Style::forgets_to_wait, false, 32});
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "without waiting", [&] { reader.finish(); }));
}

TYPED_TEST(Kernels, ReadersStayUnderThePinnedLimitAndLeaveRoomForRequests) {
  using Exec = typename TestFixture::Exec;
  const auto memory = view_with<typename TestFixture::Memory>(Bytes(5 * mib, 'g'));
  set_pinned_limit(8 * mib);
  {
    const KernelOptions greedy{.rings = max_kernel_rings};
    KernelReader first(Exec(), this->storage_, memory, greedy);
    const KernelReader second(Exec(), this->storage_, memory, greedy);
    EXPECT_TRUE(fails_with(ErrorKind::out_of_memory, "set_pinned_limit", [&] {
      const KernelReader third(Exec(), this->storage_, memory, greedy);
    }));
    read(memory, this->storage_, 1, {Path::staged});
    EXPECT_TRUE(same_bytes(bytes_in(memory), this->stored_.substr(1, 5 * mib)));
    run_jobs<Exec>(first.handle(), memory.data(), {{0, 5 * mib, 2}}, {});
    EXPECT_EQ(first.finish().bytes(), 5 * mib);
    EXPECT_TRUE(same_bytes(bytes_in(memory), this->stored_.substr(2, 5 * mib)));
    EXPECT_LE(pinned_bytes(), 8 * mib);
  }
  set_pinned_limit(default_pinned_limit);
  release_idle_resources();
  EXPECT_EQ(pinned_bytes(), 0);
}

template <class View>
std::uint64_t sum_in_kernel(const View& values) {
  std::uint64_t sum = 0;
  Kokkos::parallel_reduce(
      "sum", values.size(),
      KOKKOS_LAMBDA(std::size_t i, std::uint64_t & part) { part += values(i) * (i + 1); }, sum);
  return sum;
}

TEST(MappedView, ShowsKernelsTheRegisteredRange) {
  const Scratch scratch;
  const Bytes stored = random_bytes(100'003);
  const Storage storage(scratch.file(stored));
  constexpr Space space = space_v<Kokkos::DefaultExecutionSpace::memory_space>;
  const Registration registration(storage, space, 4100, stored.size() - 4100);
  const auto values = mapped_view<std::uint32_t>(registration);
  ASSERT_EQ(values.size(), (stored.size() - 4100) / 4);
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint32_t value = 0;
    std::memcpy(&value, &stored[4100 + 4 * i], sizeof value);
    sum += value * (i + 1);
  }
  EXPECT_EQ(sum_in_kernel(values), sum);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "not aligned",
                         [&] { mapped_view<double>(registration); }));
}

TEST(MappedView, OfAFileThatIsRewrittenFailsItsCheck) {
  const Scratch scratch;
  const Storage storage(scratch.file(Bytes(mib, 1)));
  constexpr Space space = space_v<Kokkos::DefaultExecutionSpace::memory_space>;
  const Registration registration(storage, space);
  const auto values = mapped_view<std::uint32_t>(registration);
  const std::uint64_t old_sum = sum_in_kernel(values);
  registration.check();
  put_file(storage.name(), Bytes(mib, 2));
  const char* words = sum_in_kernel(values) == old_sum ? "old bytes" : "has changed";
  EXPECT_TRUE(fails_with(ErrorKind::io, words, [&] { registration.check(); }));
}

/// This test overwrites the first 6 MiB of the drive, and then restores them.
TEST(Drive, ServesKernels) {
  const char* name = std::getenv("SLUICE_TEST_DRIVE");  // NOLINT(concurrency-mt-unsafe)
  if (name == nullptr) GTEST_SKIP() << "SLUICE_TEST_DRIVE names no nvme: target";
  using Exec = Kokkos::DefaultExecutionSpace;
  const Storage drive(name, Mode::update);
  const auto read_back = [&] {
    Bytes bytes(6 * mib, 0);
    read(Span(bytes.data(), bytes.size(), Space::host), drive);
    return bytes;
  };
  const Bytes original = read_back();
  Bytes stored = original;
  for (const bool writes : {true, false}) {
    const auto expect_done = [&](const std::vector<Job>& jobs, Style style) {
      return expect_jobs_done<Exec, Exec::memory_space>(drive, stored, read_back, jobs,
                                                        {style, writes});
    };
    const Receipt whole = expect_done(in_a_row(one_to_48_pages(), {132, 0, 0}, 0), Style::tickets);
    const bool is_on_amd = space_v<Exec::memory_space> == Space::hip;
    EXPECT_EQ(whole.bounced_bytes(), is_on_amd ? whole.bytes() : 0);
    const Receipt odd = expect_done(in_a_row({1, 511, 5000, 300'001}, {1, 0, 7}, 0), Style::each);
    EXPECT_EQ(odd.bytes(Route::staged), odd.bytes());
  }
  write(drive, ConstSpan(original.data(), original.size(), Space::host));
}

/// This test overwrites the first MiB of both drives, and then restores the data.
TEST(Drives, ServeStripes) {
  const char* first = std::getenv("SLUICE_TEST_DRIVE");         // NOLINT(concurrency-mt-unsafe)
  const char* second = std::getenv("SLUICE_TEST_OTHER_DRIVE");  // NOLINT(concurrency-mt-unsafe)
  if (first == nullptr || second == nullptr)
    GTEST_SKIP() << "SLUICE_TEST_OTHER_DRIVE names no second nvme: target";
  using Exec = Kokkos::DefaultExecutionSpace;
  constexpr std::size_t stripe = 65536;
  const Scratch scratch;
  const std::vector<std::string> names{first, "emulated:" + scratch.file(random_bytes(mib)),
                                       second};
  const Storage storage = Storage::striped(names, stripe, Mode::update);
  const auto read_back = [&] {
    Bytes bytes(3 * mib, 0);
    for (std::size_t k = 0; k < bytes.size() / stripe; ++k)
      read(Span(&bytes[k * stripe], stripe, Space::host), Storage(names[k % 3]), k / 3 * stripe);
    return bytes;
  };
  const Bytes original = read_back();
  Bytes stored = random_bytes(3 * mib, 2);
  const Receipt written = write(storage, ConstSpan(stored.data(), stored.size(), Space::host));
  EXPECT_EQ(written.bytes(Route::dma), 2 * mib);
  EXPECT_TRUE(same_bytes(read_back(), stored));
  for (const bool writes : {true, false}) {
    const Receipt receipt = expect_jobs_done<Exec, Exec::memory_space>(
        storage, stored, read_back, in_a_row({1, 5000, 300'001}, {1, 0, 65000}, 0),
        {Style::whole, writes});
    EXPECT_EQ(receipt.route(), Route::emulated);
  }
  write(storage, ConstSpan(original.data(), original.size(), Space::host), 0, {Path::staged});
}

}  // namespace sluice::test
