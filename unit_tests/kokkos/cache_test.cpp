#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "base/descriptor.hpp"
#include "kokkos/cache_kernels.hpp"
#include "kokkos/kernel_faults.hpp"
#include "support/aio_write.hpp"
#include "support/stripes.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

constexpr std::array all_gatherings{Gathering::by_value, Gathering::by_thread,
                                    Gathering::by_thread_through_its_stack, Gathering::by_team};

struct Point {
  std::uint32_t x, y, z;
};

/// A writable mapping of a whole file, which outlives its descriptor.
class SharedMapping {
 public:
  explicit SharedMapping(const std::string& file)
      : size_(std::filesystem::file_size(file)),
        data_(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED,
                   detail::Descriptor::open(file, O_RDWR).get(), 0)) {}
  SharedMapping(const SharedMapping&) = delete;
  SharedMapping& operator=(const SharedMapping&) = delete;
  ~SharedMapping() { munmap(data_, size_); }

  /// Loads before it stores. After the load, tmpfs accepts the store without a page fault.
  void increment(std::size_t offset) const {
    volatile char& byte = static_cast<char*>(data_)[offset];
    byte = static_cast<char>(byte + 1);
  }

 private:
  std::size_t size_;
  void* data_;
};

inline bool has_tmpfs() {
  struct statfs status {};
  return statfs("/dev/shm", &status) == 0 && status.f_type == TMPFS_MAGIC;
}

/// The root of an overlay whose lower layer is `scratch`'s folder "lower". The mount is in no
/// namespace, and ends with its last descriptor. Empty if this user may not mount.
inline detail::Descriptor mount_overlay(const Scratch& scratch) {
  std::string options = "lowerdir=" + scratch.path("lower");
  for (const std::string layer : {"upper", "work"}) {
    std::filesystem::create_directory(scratch.path(layer));
    options += "," + layer + "dir=" + scratch.path(layer);
  }
  detail::Descriptor root;
  std::thread([&] {
    if (unshare(CLONE_NEWNS) == 0 && mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) == 0 &&
        mount("overlay", scratch.directory().c_str(), "overlay", 0, options.c_str()) == 0)
      root = detail::Descriptor::open(scratch.directory(), O_PATH);
  }).join();
  return root;
}

template <class Execution>
class Caches : public testing::Test {
 protected:
  using Exec = Execution;
  using Array = CachedArray<std::uint32_t>;
  static constexpr std::size_t line = 4096;
  static constexpr std::size_t in_line = line / 4;

  Array array(const CacheOptions& options = {}) const {
    return Array(Exec(), storage_, 0, stored_.size() / 4, options);
  }

  /// `offset` is where the array starts in `stored_`.
  template <class Value>
  CacheStatistics expect_rows(CachedArray<Value>& cached, const Places64& firsts,
                              std::size_t length, Gathering how = Gathering::by_thread,
                              std::size_t offset = 0) const {
    const Gathered found = gather<Exec>(cached.handle(), firsts, length, how);
    const Receipt receipt = cached.finish();
    Bytes expected;
    for (const std::uint64_t first : firsts)
      expected.append(stored_, offset + first * sizeof(Value), length * sizeof(Value));
    EXPECT_TRUE(same_bytes(found.rows, expected)) << static_cast<int>(how) << ", " << length;
    EXPECT_EQ(found.statuses, std::vector(firsts.size(), KernelStatus::ok));
    EXPECT_EQ(cached.statistics().bytes_used, expected.size());
    EXPECT_EQ(cached.statistics().bytes_read, receipt.bytes());
    return cached.statistics();
  }

  /// Reads one value from each of the given cache lines.
  CacheStatistics touch(Array& cached, std::size_t first_line, std::size_t lines) const {
    Places64 firsts;
    while (firsts.size() < lines) firsts.push_back((first_line + firsts.size()) * in_line);
    return expect_rows(cached, firsts, 1, Gathering::by_value);
  }

  /// `file` holds `stored_`.
  void expect_mapped_stores(const std::string& file, const std::string& prefix = "") {
    Array cached(Exec(), Storage(prefix + file), 0, 2 * in_line);
    const auto store = [&](const SharedMapping& mapping) {
      mapping.increment(0);
      ++stored_[0];
    };
    touch(cached, 0, 2);
    // This mapping is created and destroyed between two calls of handle().
    store(SharedMapping(file));
    touch(cached, 0, 2);
    {
      const SharedMapping mapping(file);
      for (int turn = 0; turn < 3; ++turn) {
        store(mapping);
        touch(cached, 0, 2);
      }
      store(mapping);
    }
    touch(cached, 0, 2);
    EXPECT_EQ(touch(cached, 0, 2).misses, 0) << file;
  }

  Places64 random_places(std::size_t count, std::uint64_t end) {
    Places64 places(count);
    for (std::uint64_t& place : places) place = random_() % end;
    places.back() = end - 1;
    return places;
  }

  Scratch scratch_;
  Bytes stored_ = random_bytes(1024 * line + 76);
  const std::string file_ = scratch_.file(stored_);
  Storage storage_{file_};
  std::mt19937_64 random_;
};

using Executions = testing::Types<
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
    Kokkos::DefaultExecutionSpace,
#endif
    Kokkos::DefaultHostExecutionSpace>;
TYPED_TEST_SUITE(Caches, Executions);

TYPED_TEST(Caches, GiveAnyRowInEveryWayWhateverTheirSizes) {
  const std::vector<CacheOptions> sizes{{}, {1024, 512}, {50'000, 3000}, {600'000, 300'000}};
  for (const CacheOptions& options : sizes) {
    auto cached = this->array(options);
    for (const Gathering how : all_gatherings) {
      for (const std::size_t length : {0, 1, 9, 128, 1301}) {
        // On a GPU, the threads would evict each other's lines from the few slots at every value.
        if (how == Gathering::by_value && length > 9) continue;
        this->expect_rows(cached, this->random_places(70, cached.size() - length + 1), length, how);
      }
    }
  }
}

TYPED_TEST(Caches, CountVectorLanesAsThreadsOfATeam) {
  auto cached = this->array({.line_bytes = 512});
  const Gathered found = gather<TypeParam>(cached.handle(), {5}, 9000, Gathering::by_team, 8, 4);
  EXPECT_TRUE(same_bytes(found.rows, this->stored_.substr(20, 36'000)));
  EXPECT_EQ(cached.finish().bytes(), 71 * 512);
}

TYPED_TEST(Caches, HoldValuesOfAnySizeFromAnyOffsetOfAnyTarget) {
  const StripeFiles members(this->scratch_, this->stored_, 3, 65536);
  const std::vector<Storage> targets{this->storage_, Storage("emulated:" + this->file_),
                                     Storage::striped(members.names(1), members.stripe)};
  for (const Storage& storage : targets) {
    CachedArray<Point> points(TypeParam(), storage, 1001, 300'000, {.cache_bytes = 100'000});
    EXPECT_EQ(points.footprint().line_bytes, 256 * sizeof(Point));
    for (const Gathering how : all_gatherings)
      this->expect_rows(points, this->random_places(100, 300'000 - 299), 300, how, 1001);
  }
}

TYPED_TEST(Caches, ReadEachLineOnceAndStayWarm) {
  auto cached = this->array();
  Places64 all(cached.size() / 19);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = 19 * i;
  const CacheStatistics cold = this->expect_rows(cached, all, 19, Gathering::by_value);
  EXPECT_EQ(cold.misses, 1025);
  EXPECT_EQ(cold.hits, 19 * all.size() - 1025);
  EXPECT_EQ(cold.evictions, 0);
  EXPECT_EQ(cold.bytes_read, this->stored_.size());
  EXPECT_NEAR(cold.read_over_used(), 1, 1e-4);
  const CacheStatistics warm = this->expect_rows(cached, all, 19, Gathering::by_value);
  EXPECT_EQ(warm.hits, 19 * all.size());
  EXPECT_EQ(warm.bytes_read, 0);
}

TYPED_TEST(Caches, LoseAtMostAnEighthToAScan) {
  for (const bool starts_full : {false, true}) {
    auto cached = this->array({.cache_bytes = 128 * this->line});
    if (starts_full) this->touch(cached, 500, 128);
    for (int turn = 0; turn < 3; ++turn) this->touch(cached, 0, 96);
    EXPECT_EQ(this->touch(cached, 0, 96).misses, 0);
    // Each line of the scan is hit several times.
    for (std::size_t first = 96; first < 1024; first += 8) {
      Places64 scan(64);
      for (std::size_t i = 0; i < scan.size(); ++i) scan[i] = first * this->in_line + i * 128;
      this->expect_rows(cached, scan, 128);
    }
    EXPECT_LE(this->touch(cached, 0, 96).misses, starts_full ? 16 : 0);
  }
}

TYPED_TEST(Caches, HaveWhatWasPrefetchedAsFarAsItFits) {
  auto cached = this->array({.cache_bytes = 64 * this->line});
  this->touch(cached, 500, 64);
  cached.prefetch(10 * this->in_line + 5, 40 * this->in_line);
  const CacheStatistics statistics = this->touch(cached, 10, 41);
  EXPECT_EQ(statistics.prefetches, 41);
  EXPECT_EQ(statistics.misses, 0);
  cached.prefetch(100 * this->in_line, 900 * this->in_line);
  cached.prefetch(cached.size(), 0);
  EXPECT_EQ(cached.finish().bytes(), 56 * this->line);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "not 2 from index",
                         [&] { cached.prefetch(cached.size() - 1, 2); }));
}

TYPED_TEST(Caches, KeepEachWindowThatIsPrefetchedFromTheFirstOn) {
  auto cached = this->array({.cache_bytes = 128 * this->line});
  for (std::size_t first = 0; first < 400; first += 75) {
    cached.prefetch(first * this->in_line, 75 * this->in_line);
    EXPECT_EQ(this->touch(cached, first, 75).misses, 0) << first;
  }
}

TYPED_TEST(Caches, ServeAMillionThreadsFromOneLineAndFromTwoSlots) {
  auto cached = this->array({.cache_bytes = 1024, .line_bytes = 512});
  EXPECT_EQ(
      this->expect_rows(cached, this->random_places(1'000'000, 128), 1, Gathering::by_value).misses,
      1);
  Places64 all(1'000'000);
  std::iota(all.begin(), all.end(), 0);
  this->expect_rows(cached, all, 1, Gathering::by_value);
  this->expect_rows(cached, this->random_places(20'000, cached.size()), 1, Gathering::by_value);
}

TYPED_TEST(Caches, ReachTheEndOfATebibyte) {
  constexpr std::uint64_t size = std::uint64_t{1} << 40;
  const std::string file = this->scratch_.file("", "sparse");
  if (truncate(file.c_str(), size - 8) != 0) GTEST_SKIP() << "this file system has no such file";
  write(Storage(file, Mode::update), ConstSpan("the last", 8, Space::host), size - 8);
  CachedArray<std::uint32_t> cached(TypeParam(), Storage(file), 0, size / 4, {1 << 22, 1 << 19});
  EXPECT_EQ(cached.footprint().table_bytes, 8 * (size >> 19));
  const Gathered found = gather<TypeParam>(cached.handle(), {size / 4 - 2, size / 8 - 2}, 2);
  EXPECT_EQ(found.rows, "the last" + Bytes(8, 0));
  EXPECT_EQ(cached.finish().bytes(), 2 << 19);
}

TYPED_TEST(Caches, ThrowAnIndexOutOfRangeAndStayWarm) {
  CachedArray<std::uint32_t> cached(TypeParam(), this->storage_, 0, 1000);
  this->touch(cached, 0, 1);
  for (const Gathering how : all_gatherings) {
    for (const std::int64_t first : {1000, -1}) {
      const Gathered found =
          gather<TypeParam>(cached.handle(), {static_cast<std::uint64_t>(first)}, 1, how);
      EXPECT_EQ(found.rows, Bytes(4, 0));
      EXPECT_EQ(found.statuses[0], KernelStatus::outside_target);
      EXPECT_TRUE(fails_with(ErrorKind::out_of_range,
                             "has 1000 values, and so no index " + std::to_string(first),
                             [&] { cached.finish(); }));
    }
  }
  (void)gather<TypeParam>(cached.handle(), {990}, 11);
  EXPECT_TRUE(
      fails_with(ErrorKind::out_of_range, "not 11 from index 990", [&] { cached.finish(); }));
  EXPECT_EQ(this->touch(cached, 0, 1).misses, 0);

  const std::string printed = printed_by([&] {
    CachedArray<std::uint32_t> empty(TypeParam(), this->storage_, 0, 0);
    (void)gather<TypeParam>(empty.handle(), {0}, 1);
  });
  EXPECT_NE(printed.find("a CachedArray that nobody finished failed"), std::string::npos);
}

TYPED_TEST(Caches, RefuseARowThatIsNotInTheArraysOrder) {
  auto cached = this->array();
  const Kokkos::View<std::uint32_t**, Kokkos::LayoutLeft, TypeParam> columns("columns", 8, 4);
  read_one_row<TypeParam>(cached.handle(), columns);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "not row-major", [&] { cached.finish(); }));
  read_one_row<TypeParam>(cached.handle(), Kokkos::subview(columns, 1, Kokkos::ALL));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "has gaps", [&] { cached.finish(); }));
}

TYPED_TEST(Caches, RefuseWhatIsPastALimit) {
  const auto refuses = [&](ErrorKind kind, const char* words, std::uint64_t count,
                           const CacheOptions& options) {
    return fails_with(kind, words, [&] {
      const CachedArray<std::uint32_t> cached(TypeParam(), this->storage_, 4, count, options);
    });
  };
  EXPECT_TRUE(refuses(ErrorKind::out_of_range, "holds only", this->stored_.size() / 4, {}));
  EXPECT_TRUE(refuses(ErrorKind::out_of_range, "does not hold", std::uint64_t{1} << 62, {}));
  EXPECT_TRUE(refuses(ErrorKind::invalid_argument, "less than two lines", 10, {8191}));
  EXPECT_TRUE(refuses(ErrorKind::invalid_argument, "must lie between", 10, {0, 511}));
  EXPECT_TRUE(
      refuses(ErrorKind::invalid_argument, "must lie between", 10, {0, max_line_bytes + 1}));
  auto moved = this->array({.cache_bytes = ~std::size_t{0}});
  EXPECT_EQ(moved.footprint().cache_bytes, 1025 * this->line);
  const auto taker = std::move(moved);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "moved from", [&] { (void)moved.handle(); }));
}

TYPED_TEST(Caches, ServeNoLineThatFailedAndThenGoOn) {
  using namespace std::chrono_literals;
  make_next_controller_faulty();
  auto cached = this->array({.timeout = 200ms});
  const auto expect_zeros_or_bytes = [&](KernelStatus failure) {
    const Places64 firsts = this->random_places(3000, cached.size());
    const Gathered found = gather<TypeParam>(cached.handle(), firsts, 1);
    for (std::size_t i = 0; i < firsts.size(); ++i) {
      const bool is_ok = found.statuses[i] == KernelStatus::ok;
      ASSERT_EQ(found.rows.substr(4 * i, 4),
                is_ok ? this->stored_.substr(4 * firsts[i], 4) : Bytes(4, 0));
    }
    EXPECT_GT(std::ranges::count(found.statuses, failure), 2000);
  };
  inject(ControllerFault::media_error, 20);
  expect_zeros_or_bytes(KernelStatus::drive_error);
  EXPECT_TRUE(fails_with(ErrorKind::io, "Unrecovered Read Error", [&] { cached.finish(); }));
  inject(ControllerFault::none, 0);
  EXPECT_EQ(this->touch(cached, 0, 50).misses, 50);

  inject(ControllerFault::stall, 20);
  expect_zeros_or_bytes(KernelStatus::controller_lost);
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "has been disabled", [&] { cached.finish(); }));
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "no valid answer", [&] { (void)cached.handle(); }));
}

TYPED_TEST(Caches, GiveTheBytesOrAnErrorFromAFileThatChanges) {
  auto cached = this->array();
  const Storage writable(this->file_, Mode::update);
  const auto change_first_value = [&] {
    ++this->stored_[0];
    write(writable, ConstSpan(this->stored_.data(), 1, Space::host));
  };
  // The writes come faster than the file's timestamp ticks.
  for (int turn = 0; turn < 5; ++turn) {
    EXPECT_EQ(this->touch(cached, 0, 1).misses, 1);
    change_first_value();
  }
  (void)gather<TypeParam>(cached.handle(), {0}, 1);
  change_first_value();
  (void)gather<TypeParam>(cached.handle(), {0}, 1);
  EXPECT_TRUE(fails_with(ErrorKind::io, "has changed while", [&] { cached.finish(); }));

  const auto values = cached.handle();
  ASSERT_EQ(truncate(this->file_.c_str(), 5000), 0);
  EXPECT_EQ(gather<TypeParam>(values, {100'000}, 1).statuses[0], KernelStatus::drive_error);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "was truncated", [&] { cached.finish(); }));
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "holds only", [&] { (void)cached.handle(); }));
  put_file(this->file_, this->stored_);
  this->touch(cached, 0, 200);
}

TYPED_TEST(Caches, GoOnWithAShorterFileThatStillHoldsThem) {
  CachedArray<std::uint32_t> cached(TypeParam(), this->storage_, 0, 2000);
  this->touch(cached, 0, 2);
  put_file(this->file_, this->stored_ = random_bytes(9000, 2));
  EXPECT_EQ(this->touch(cached, 0, 2).misses, 2);
}

TYPED_TEST(Caches, KeepNothingThatAWriteUnderWayIsAboutToChange) {
  const Bytes fresh(128 << 20, 'n');
  ASSERT_EQ(truncate(this->file_.c_str(), static_cast<off_t>(fresh.size())), 0);
  const std::uint64_t last = fresh.size() / 4 - 1;
  CachedArray<std::uint32_t> cached(TypeParam(), Storage(this->file_), 0, last + 1, {1 << 20});
  std::fstream file(this->file_, std::ios::in | std::ios::out | std::ios::binary);
  // Writes the file in one call. The loop below waits until the first bytes are visible.
  std::jthread writer(
      [&] { file.write(fresh.data(), static_cast<std::streamsize>(fresh.size())); });
  for (Bytes start(8, 0); start != fresh.substr(0, 8);)
    std::ifstream(this->file_).read(start.data(), 8);
  EXPECT_EQ(gather<TypeParam>(cached.handle(), {last}, 1).rows, "nnnn");
  cached.finish();
}

TYPED_TEST(Caches, KeepNothingThatADirectWriteUnderWayIsAboutToChange) {
  constexpr std::size_t size = 256 << 20;
  const Buffer fresh(Space::host, size);
  const auto direct = detail::Descriptor::open(this->file_, O_RDWR | O_DIRECT);
  std::fill_n(fresh.data(), size, std::byte{'a'});
  if (!direct || pwrite(direct.get(), fresh.data(), size, 0) != size) GTEST_SKIP() << "no O_DIRECT";
  const auto by_pwrite = [&] { EXPECT_EQ(pwrite(direct.get(), fresh.data(), size, 0), size); };
  const auto by_io_submit = [&] {
    if (!AioWrite(direct.get(), fresh.data(), size).is_submitted()) by_pwrite();
  };
  CachedArray<std::uint32_t> cached(TypeParam(), Storage(this->file_), 0, size / 4, {1 << 20});
  char letter = 'a';
  for (const auto& write : std::vector<std::function<void()>>{by_pwrite, by_io_submit}) {
    std::fill_n(fresh.data(), size, static_cast<std::byte>(++letter));
    const auto old_time = std::filesystem::last_write_time(this->file_) - std::chrono::hours(1);
    std::filesystem::last_write_time(this->file_, old_time);
    std::thread writer(write);
    while (std::filesystem::last_write_time(this->file_) == old_time) std::this_thread::yield();
    (void)gather<TypeParam>(cached.handle(), {size / 4 - 1}, 1);
    cached.finish();
    writer.join();
    EXPECT_EQ(gather<TypeParam>(cached.handle(), {size / 4 - 1}, 1).rows, Bytes(4, letter));
    cached.finish();
  }
}

TYPED_TEST(Caches, SeeAStoreThroughAMapping) {
  this->expect_mapped_stores(this->file_);
  this->expect_mapped_stores(this->file_, "emulated:");
}

TYPED_TEST(Caches, SeeAStoreThroughAMappingOnTmpfs) {
  if (!has_tmpfs()) GTEST_SKIP() << "/dev/shm is no tmpfs";
  const Scratch memory("/dev/shm");
  this->expect_mapped_stores(memory.file(this->stored_));

  const detail::Descriptor nameless(memfd_create("table", MFD_CLOEXEC));
  ASSERT_EQ(::write(nameless.get(), this->stored_.data(), 8192), 8192);
  for (const std::string& file : {nameless.proc_path(), memory.path("data")}) {
    CachedArray<std::uint32_t> cached(TypeParam(), Storage(file), 0, 2048);
    const SharedMapping mapping(file);
    for (int turn = 0; turn < 2; ++turn) {
      // There is no finish() between the line's read and the store.
      cached.prefetch(0, 1);
      Kokkos::fence();
      mapping.increment(0);
      EXPECT_EQ(gather<TypeParam>(cached.handle(), {0}, 1).rows, contents_of(file).substr(0, 4));
      cached.finish();
    }
  }
}

TYPED_TEST(Caches, SeeAStoreToAFileThatAnOverlayCopiesUp) {
  std::filesystem::create_directory(this->scratch_.path("lower"));
  (void)this->scratch_.file(this->stored_, "lower/data");
  const detail::Descriptor root = mount_overlay(this->scratch_);
  if (!root) GTEST_SKIP() << "cannot mount an overlay";
  this->expect_mapped_stores(root.proc_path() + "/data");
}

TYPED_TEST(Caches, SeeAWriteWhoseTimeIsSetBack) {
  auto cached = this->array();
  this->touch(cached, 0, 1);
  const auto written = std::filesystem::last_write_time(this->file_);
  std::fstream(this->file_, std::ios::in | std::ios::out).put(++this->stored_[0]);
  std::filesystem::last_write_time(this->file_, written);
  this->touch(cached, 0, 1);
}

TYPED_TEST(Caches, StayWarmBesideWritersThatWriteNothing) {
  const SharedMapping mapping(this->file_);
  mapping.increment(0);
  ++this->stored_[0];
  CachedArray<std::uint32_t> cached(TypeParam(), Storage(this->file_, Mode::update), 0, 2048);
  this->touch(cached, 0, 2);
  // The cache keeps nothing until the disk has been idle once, and other tests use the disk too.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (this->touch(cached, 0, 2).misses > 0)
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
  (void)Storage(this->file_, Mode::update);
  EXPECT_EQ(this->touch(cached, 0, 2).misses, 0);
}

TYPED_TEST(Caches, SurviveWritersThatOpenTheFileDuringALease) {
  if (!has_tmpfs()) GTEST_SKIP() << "/dev/shm is no tmpfs";
  const Scratch memory("/dev/shm");
  const std::string file = memory.file(this->stored_);
  CachedArray<std::uint32_t> cached(TypeParam(), Storage(file), 0, 2048);
  const std::jthread opener([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) (void)detail::Descriptor::open(file, O_RDWR);
  });
  for (int turn = 0; turn < 5000; ++turn) (void)cached.handle();
  this->touch(cached, 0, 2);
}

TYPED_TEST(Caches, ServeNoUncheckedStoreToAnArrayWithChecksums) {
  if (!has_tmpfs()) GTEST_SKIP() << "/dev/shm is no tmpfs";
  const Scratch memory("/dev/shm");
  const Kokkos::View<const std::uint32_t*, Kokkos::HostSpace> values(
      reinterpret_cast<const std::uint32_t*>(this->stored_.data()), 2048);
  for (const bool is_on_disk : {true, false}) {
    // The store comes before the first handle(), the second handle(), or the second finish().
    for (const int moment : {0, 1, 2}) {
      const std::string file = (is_on_disk ? this->scratch_ : memory).path("table.safetensors");
      save(file, values);
      const std::size_t first = contents_of(file).find(this->stored_.substr(0, 16));
      const SharedMapping mapping(file);
      // After 256 increments the page is dirty, but has its old bytes again.
      for (int step = 0; step < 256; ++step) mapping.increment(first);
      CachedArray<std::uint32_t> cached(TypeParam(), ArrayFile(file).only_array());
      if (moment > 0) this->touch(cached, 1, 1);
      const ErrorKind on_disk = moment == 2 ? ErrorKind::io : ErrorKind::replaced;
      EXPECT_TRUE(fails_with(is_on_disk ? on_disk : ErrorKind::wrong_bytes, "table",
                             [&] {
                               if (moment < 2) mapping.increment(first);
                               const auto handle = cached.handle();
                               EXPECT_EQ(moment, 2);
                               mapping.increment(first);
                               (void)gather<TypeParam>(handle, {0}, 1);
                               cached.finish();
                             }))
          << file << ", " << moment;
    }
  }
}

TYPED_TEST(Caches, TakeAnArrayOfAnyFormatAndCheckItsChecksums) {
  using Rows = Kokkos::View<const std::uint32_t**, Kokkos::LayoutRight, Kokkos::HostSpace>;
  const Rows rows(reinterpret_cast<const std::uint32_t*>(this->stored_.data()), 1000, 333);
  for (const std::string name : {"table.npy", "table.safetensors", "table.h5"}) {
    if (name.ends_with("h5") && why_no_hdf5()) continue;
    const std::string file = this->scratch_.path(name);
    save(file, rows);
    const StoredArray stored = ArrayFile(file).only_array();
    CachedArray<std::uint32_t> cached(TypeParam(), stored);
    EXPECT_EQ(cached.size(), 333'000);
    this->expect_rows(cached, {0, 333 * 999}, 333);
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "is uint32, but the CachedArray is float32",
                           [&] { const CachedArray<float> other(TypeParam(), stored); }));
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no box", [&] {
      const CachedArray<std::uint32_t> other(TypeParam(), stored.at({1, 0}));
    }));

    Bytes damaged = contents_of(file);
    damaged[damaged.find(this->stored_.substr(0, 16)) + 700'000] ^= 1;
    put_file(file, damaged);
    EXPECT_TRUE(fails_with(ErrorKind::replaced, "open it again", [&] { (void)cached.handle(); }));
    if (!stored.is_checksummed()) continue;
    const StoredArray again = ArrayFile(file).only_array();
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, name,
                           [&] { const CachedArray<std::uint32_t> other(TypeParam(), again); }));
    CachedArray<std::uint32_t> unchecked(TypeParam(), again.unchecked());
    this->expect_rows(unchecked, {0}, 333);
  }
}

TYPED_TEST(Caches, RefuseAnArrayThatIsNotRowMajorAsItIsStored) {
  const auto npy = [&](const std::string& type, const std::string& by_columns) {
    const std::string header =
        "{'descr': '" + type + "', 'fortran_order': " + by_columns + ", 'shape': (2, 3), }\n";
    const Bytes start = Bytes("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0';
    const ArrayFile file(this->scratch_.file(start + header + Bytes(24, 1), "odd.npy"));
    const CachedArray<std::uint32_t> cached(TypeParam(), file.only_array());
  };
  EXPECT_NO_THROW(npy("<u4", "False"));
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "by columns", [&] { npy("<u4", "True"); }));
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "big-endian", [&] { npy(">u4", "False"); }));
}

TEST(Overlay, GivesMappedReadsTheCopyThatAWriterMade) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path("lower"));
  (void)scratch.file(Bytes(1 << 20, 'o'), "lower/data");
  const detail::Descriptor root = mount_overlay(scratch);
  if (!root) GTEST_SKIP() << "cannot mount an overlay";
  const Storage storage(root.proc_path() + "/data");
  Places64 offsets;
  while (offsets.size() < 4096) offsets.push_back(offsets.size() * 256);
  const auto expect_all = [&](char letter) {
    Bytes rows(offsets.size() * 8, 0);
    const Span memory(rows.data(), rows.size(), Space::host);
    read_batch(memory, storage, ConstSpan(offsets.data(), offsets.size() * 8, Space::host));
    EXPECT_TRUE(same_bytes(rows, Bytes(rows.size(), letter))) << "a batch";
    read(memory, storage, 0, {.path = Path::mapped});
    EXPECT_TRUE(same_bytes(rows, Bytes(rows.size(), letter))) << "the mapped path";
  };
  expect_all('o');
  const Storage registered(storage.name());
  const Registration held(registered, Space::host);
  std::fstream(storage.name(), std::ios::in | std::ios::out) << Bytes(1 << 20, 'n');
  expect_all('n');
  Bytes found(1 << 20, 0);
  read({found.data(), found.size(), Space::host}, registered);
  EXPECT_TRUE(same_bytes(found, Bytes(1 << 20, 'n'))) << "a Registration";
}

TEST(Drive, ServesACache) {
  const char* name = std::getenv("SLUICE_TEST_DRIVE");  // NOLINT(concurrency-mt-unsafe)
  if (name == nullptr) GTEST_SKIP() << "SLUICE_TEST_DRIVE names no nvme: target";
  using Exec = Kokkos::DefaultExecutionSpace;
  const Storage drive(name);
  Bytes stored(1 << 20, 0);
  read(Span(stored.data(), stored.size(), Space::host), drive);
  for (const std::size_t offset : {0, 20}) {
    CachedArray<std::uint32_t> cached(Exec(), drive, offset, 200'000, {.cache_bytes = 65536});
    const Gathered found = gather<Exec>(cached.handle(), {7, 150'000, 7}, 40'000);
    const Receipt receipt = cached.finish();
    Bytes expected;
    for (const std::size_t first : {7, 150'000, 7})
      expected.append(stored, offset + 4 * first, 160'000);
    EXPECT_TRUE(same_bytes(found.rows, expected));
    EXPECT_EQ(receipt.uncached_bytes(), receipt.bytes());
    EXPECT_EQ(receipt.bounced_bytes() == 0,
              offset == 0 && space_v<Exec::memory_space> != Space::hip);
  }
}

}  // namespace sluice::test
