// Another program truncates, rewrites or replaces a file. Sluice must return the file's bytes or an
// error.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>

#include "device_io/kernel_session.hpp"
#include "nvme/thread_team.hpp"
#include "support/process_limits.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"
#include "support/stripes.hpp"
#include "support/system_faults.hpp"
#include "support/truncated_file.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

using Changing = IoConfigTest;

TEST_P(Changing, AFileThatKeepsBeingCutGivesItsBytesOrAnError) {
  const TruncatedFile file(scratch_, 256 * kib, 50us);
  const Buffer buffer(space(), file.bytes.size());
  const std::array<std::uint64_t, 2> halves{0, buffer.size() / 2};
  int succeeded = 0;
  for (int turn = 0; turn < 100 || (succeeded == 0 && turn < 10'000); ++turn) {
    try {
      const Storage storage = open(file.name);
      std::optional<Registration> held;
      if (turn % 2 == 0) held.emplace(storage, space(), 0, buffer.size());
      turn % 3 == 0
          ? read_batch(buffer, storage, {halves.data(), sizeof halves, Space::host}, options())
          : read(buffer, storage, 0, options());
    } catch (const Error&) {
      continue;
    }
    ++succeeded;
    ASSERT_TRUE(same_bytes(download(buffer), file.bytes));
  }
  EXPECT_GT(succeeded, 0);
}

TEST_P(Changing, AFileThatHasBeenReplacedIsRefusedAtEverySize) {
  const Bytes stored = random_bytes(mib);
  const Storage storage = open(scratch_.file(stored), Mode::update);
  const Buffer buffer(space(), mib);
  read(buffer, storage, 0, options());
  fs::rename(scratch_.file(stored, "newer"), data_file());
  for (const Span memory : {buffer.span(0, 1), buffer.span(0, mib)}) {
    EXPECT_TRUE(fails_with(ErrorKind::replaced, "open it again",
                           [&] { read(memory, storage, 0, options()); }));
    EXPECT_TRUE(fails_with(ErrorKind::replaced, "open it again", [&] { write(storage, memory); }));
  }
}

SLUICE_ON_EVERY_BACKEND(Changing, read_configs);

using Rewritten = IoConfigTest;

TEST_P(Rewritten, AFileGivesItsNewBytesInSpiteOfARegistration) {
  constexpr std::size_t size = 2 * mib;
  const std::string file = data_file();
  Bytes stored;
  const std::vector<std::function<void()>> changes{
      [&] { put_file(file, stored = random_bytes(size, 2)); },
      [&] {
        const int fd = ::open(file.c_str(), O_WRONLY);
        if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, mib, mib) == 0)
          stored.replace(mib, mib, mib, '\0');
        close(fd);
      },
      [&] {
        const Storage other(file, Mode::update);
        if (other.why_unavailable(Path::direct, Space::host)) return;
        stored = random_bytes(size, 3);
        write(other, buffer_with(Space::host, stored), 0, {Path::direct});
      }};
  const Buffer buffer(space(), size);
  for (const auto& change : changes) {
    put_file(file, stored = random_bytes(size));
    const Storage storage(file);
    if (const auto reason = storage.why_unavailable(Path::mapped, space())) GTEST_SKIP() << *reason;
    SimulatedGpu::keeps_pinned_bytes = true;
    const Registration held(storage, space());
    SimulatedGpu::keeps_pinned_bytes = false;
    EXPECT_EQ(read(buffer, storage).route(), Route::mapped);
    change();
    for (const Path path : {Path::automatic, Path::mapped, Path::automatic}) {
      upload(buffer, Bytes(size, 'g'));
      read(buffer, storage, 0, {path});
      EXPECT_TRUE(same_bytes(download(buffer), stored));
    }
  }
}

TEST_P(Rewritten, AFileThatWasTooShortForAMomentServesItsRegistrationAgain) {
  const Bytes stored = random_bytes(mib);
  const Storage storage(scratch_.file(stored));
  if (const auto reason = storage.why_unavailable(Path::mapped, space())) GTEST_SKIP() << *reason;
  const Registration held(storage, space());
  const Buffer buffer(space(), 8192);
  fs::resize_file(data_file(), 4096);
  EXPECT_TRUE(
      fails_with(ErrorKind::out_of_range, "only 4096", [&] { read(buffer, storage, mib / 2); }));
  put_file(data_file(), stored);
  for (const Path path : {Path::automatic, Path::mapped}) {
    read(buffer, storage, mib / 2, {path});
    EXPECT_TRUE(same_bytes(download(buffer), stored.substr(mib / 2, 8192)));
  }
}

TEST_P(Rewritten, ZerosThatATruncationLeftInAReadAreReadAgain) {
  const Bytes stored(8192, 'x');
  const Storage storage(scratch_.file(stored));
  const Buffer buffer(space(), stored.size());
  // The first read sees zeros at the end of the page. The file is intact when that read returns.
  bool is_first = true;
  const SystemFaults faults(
      [&](std::size_t asked, off_t) {
        if (is_first) put_file(data_file(), stored.substr(0, 5000) + Bytes(3192, '\0'));
        return static_cast<ssize_t>(asked);
      },
      [&] {
        if (std::exchange(is_first, false)) put_file(data_file(), stored);
      });
  read(buffer, storage);
  EXPECT_TRUE(same_bytes(download(buffer), stored));
}

SLUICE_ON_EVERY_BACKEND(Rewritten, spaces_of);

TEST(ChangingFile, ThatIsOnlyWrittenElsewhereIsReadWithoutAnError) {
  const Scratch scratch;
  const Bytes stored = Bytes(mib, '\0') + random_bytes(mib);
  const Storage storage(scratch.file(stored));
  const std::jthread appender([&](const std::stop_token& stop) {
    const Storage same(storage.name(), Mode::update);
    while (!stop.stop_requested()) write(same, ConstSpan("x", 1, Space::host), same.size());
  });
  const Buffer buffer(Space::host, stored.size());
  for (int turn = 0; turn < 50; ++turn) read(buffer, storage);
  EXPECT_TRUE(same_bytes(download(buffer), stored));
}

TEST(ChangingFile, WhoseLastPageIsWrittenInPlaceIsReadWithoutAnError) {
  const Scratch scratch;
  const Storage storage(scratch.file("x.x"), Mode::update);
  const std::jthread writer([&](const std::stop_token& stop) {
    for (char bit = 0; !stop.stop_requested(); bit ^= 1)
      write(storage, ConstSpan(&bit, 1, Space::host), 1);
  });
  for (int turn = 0; turn < 5000; ++turn) {
    Bytes bytes(3, '?');
    read(Span(bytes.data(), 3, Space::host), storage);
    ASSERT_TRUE(bytes[0] == 'x' && bytes[2] == 'x');
  }
}

TEST(ChangingFile, ThatWasCutInItsLastPageIsNotPaddedWithZerosByAKernel) {
  const Scratch scratch;
  const Storage storage(scratch.file(Bytes(4096, 'x')), Mode::update);
  const Buffer buffer(Space::host, 8);
  detail::KernelSession session(storage.state(), {}, buffer, true, {.rings = 1, .threads = 1});
  const auto& rings = session.begin();
  fs::resize_file(storage.name(), 100);
  ThreadTeam::run(rings, 1, 1, [&](ThreadTeam::Io& io, auto, auto) {
    (void)io.submit({buffer.data(), buffer.size(), 4088}, false, false);
  });
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "truncated", [&] { session.collect(); }));
  EXPECT_EQ(storage.size(), 100);
}

TEST(ChangingFile, ThatIsRewrittenBetweenTwoLoadsFromItsMappingFailsEveryCheck) {
  for (const std::size_t size : {std::size_t{100}, 4 * kib, mib}) {
    const Scratch scratch;
    const Storage storage(scratch.file(Bytes(size, 'x')));
    const auto written = fs::last_write_time(storage.name());
    const Registration held(storage, Space::host);
    const auto* bytes = static_cast<const volatile char*>(held.mapping().data());
    put_file(storage.name(), Bytes(size, 'y'));
    // Simulates a change within one timestamp tick.
    fs::last_write_time(storage.name(), written);
    EXPECT_EQ(bytes[0], 'y');
    for (int caller = 0; caller < 2; ++caller)
      EXPECT_TRUE(fails_with(ErrorKind::io, "has changed", [&] { held.check(); })) << size;
  }
}

TEST(ChangingFile, ThatIsCutInsideItsLastPageUnderAMappingFailsTheCheck) {
  const Scratch scratch;
  const Storage storage(scratch.file(Bytes(mib, 'x')));
  fs::last_write_time(storage.name(), fs::last_write_time(storage.name()) - 1h);
  const Registration held(storage, Space::host);
  const auto* bytes = static_cast<const volatile char*>(held.mapping().data());
  fs::permissions(storage.name(), fs::perms::owner_all);
  EXPECT_NO_THROW(held.check());
  fs::resize_file(storage.name(), mib - 2000);
  EXPECT_EQ(bytes[mib - 1], 0);
  std::ofstream(storage.name(), std::ios::app) << Bytes(2000, 'x');
  EXPECT_TRUE(fails_with(ErrorKind::io, "has changed", [&] { held.check(); }));
}

TEST(ForkedMapping, OfAFileThatIsRewrittenFailsTheChildsCheck) {
  const Scratch scratch;
  const Storage storage(scratch.file(Bytes(mib, 'x')));
  const Registration held(storage, Space::host);
  (void)held.mapping();
  EXPECT_EQ(0, in_child([&] {
              held.check();
              put_file(storage.name(), Bytes(mib, 'y'));
              EXPECT_TRUE(fails_with(ErrorKind::io, "has changed", [&] { held.check(); }));
            }));
}

TEST(ChangingFile, ThatHasBeenCommittedAndReplacedAgainIsRefused) {
  const Scratch scratch;
  const Storage storage(scratch.path("data"), Mode::replace);
  storage.commit();
  fs::rename(scratch.file("", "newer"), storage.name());
  EXPECT_TRUE(fails_with(ErrorKind::replaced, "open it again", [&] { (void)storage.size(); }));
}

TEST(ChangingFile, BehindAControllerIsNotPaddedWithZerosByAWrite) {
  const Scratch scratch;
  const std::string file = scratch.file(random_bytes(mib));
  const Storage storage("emulated:" + file, Mode::update);
  fs::resize_file(file, 4096);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "only 4096",
                         [&] { write(storage, ConstSpan("x", 1, Space::host), mib / 2); }));
}

TEST(ChangingFile, GivesAKernelItsBytesOrFailsTheReader) {
  const Scratch scratch;
  const TruncatedFile file(scratch, 256 * kib, 200us);
  const Buffer buffer(Space::host, file.bytes.size());
  int succeeded = 0;
  for (int turn = 0; turn < 200 || (succeeded == 0 && turn < 10'000); ++turn) {
    try {
      const Storage storage(file.name);
      std::optional<Registration> held;
      if (turn % 2 == 0) held.emplace(storage, Space::host);
      detail::KernelSession session(storage.state(), {}, buffer, true, {.rings = 1, .threads = 1});
      ThreadTeam::run(session.begin(), 1, 1, [&](ThreadTeam::Io& io, auto, auto) {
        (void)io.submit({buffer.data(), buffer.size(), 0}, true, false);
      });
      session.collect();
    } catch (const Error&) {
      continue;
    }
    ++succeeded;
    ASSERT_TRUE(same_bytes(download(buffer), file.bytes));
  }
  EXPECT_GT(succeeded, 0);
}

TEST(ChangingFile, UnderAMappingThatTheProgramReadsItselfIsReportedAndRaisesNoSignal) {
  const Scratch scratch;
  const StripeFiles files(scratch, Bytes(mib, 'x'), 2, 64 * kib);
  const Storage storage = Storage::striped(files.names(), files.stripe);
  const Registration held(storage, Space::host);
  const auto* bytes = static_cast<const volatile char*>(held.mapping().data());
  held.check();
  fs::resize_file(files.files[1], 0);
  const std::string printed = printed_by([&] { EXPECT_EQ(bytes[0] + bytes[64 * kib], 'x'); });
  EXPECT_NE(printed.find("has lost bytes"), std::string::npos);
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, files.files[1], [&] { held.check(); }));
  put_file(files.files[1], Bytes(mib / 2, 'x'));
  EXPECT_TRUE(fails_with(ErrorKind::io, "shows zeros", [&] { (void)held.mapping(); }));
}

/// How Sluice's SIGBUS handler coexists with the program's own handler.
class ForkedGuard : public testing::Test {
 protected:
  static constexpr int handled = 42;

  static void install_own_handler() {
    std::signal(SIGBUS, [](int) { _exit(handled); });
  }

  void fault_in_own_mapping() const {
    const int fd = open(scratch_.file("", "empty").c_str(), O_RDONLY);
    (void)*static_cast<volatile char*>(mmap(nullptr, 1, PROT_READ, MAP_SHARED, fd, 0));
  }

  void expect_safe_without_the_guard(const Registration& /*held*/) const {
    const Buffer buffer(Space::host, 4096);
    EXPECT_EQ(read(buffer, storage_).route(), Route::naive);
    EXPECT_EQ(read(buffer, storage_, 0, {Path::mapped}).route(), Route::mapped);
    EXPECT_EQ(download(buffer), Bytes(4096, 'x'));
    fs::resize_file(storage_.name(), 0);
    EXPECT_THROW(read(buffer, storage_, 0, {Path::mapped}), Error);
  }

  Scratch scratch_;
  const Storage storage_{scratch_.file(Bytes(mib, 'x'))};
};

TEST_F(ForkedGuard, LeavesTheProgramsOwnFaultsToItsHandlerOrToTheDefault) {
  const int by_handler = in_child([&] {
    install_own_handler();
    const Registration held(storage_, Space::host);
    fault_in_own_mapping();
  });
  EXPECT_EQ(WEXITSTATUS(by_handler), handled);
  for (const bool is_sent : {false, true}) {
    const int by_default = in_child([&] {
      const LoweredLimit no_core_file(RLIMIT_CORE, 0);
      const Registration held(storage_, Space::host);
      is_sent ? (void)kill(getpid(), SIGBUS) : fault_in_own_mapping();
    });
    EXPECT_TRUE(WIFSIGNALED(by_default) && WTERMSIG(by_default) == SIGBUS) << by_default;
  }
}

TEST_F(ForkedGuard, IsDoneWithoutOnceTheProgramTakesOrBlocksTheSignal) {
  EXPECT_EQ(0, in_child([&] {
              const Registration held(storage_, Space::host);
              install_own_handler();
              expect_safe_without_the_guard(held);
            }));
  put_file(storage_.name(), Bytes(mib, 'x'));
  EXPECT_EQ(0, in_child([&] {
              const Registration held(storage_, Space::host);
              sigset_t bus;
              sigemptyset(&bus);
              sigaddset(&bus, SIGBUS);
              pthread_sigmask(SIG_BLOCK, &bus, nullptr);
              expect_safe_without_the_guard(held);
            }));
}

TEST_F(ForkedGuard, IsDoneWithoutByAKernelOnALaterHandle) {
  EXPECT_EQ(0, in_child([&] {
              const Registration held(storage_, Space::host);
              const Buffer buffer(Space::host, 4096);
              detail::KernelSession session(storage_.state(), {}, buffer, true,
                                            {.rings = 1, .threads = 1});
              (void)session.begin();
              install_own_handler();
              const auto& rings = session.begin();
              fs::resize_file(storage_.name(), 0);
              ThreadTeam::run(rings, 1, 1, [&](ThreadTeam::Io& io, auto, auto) {
                EXPECT_NE(io.submit({buffer.data(), buffer.size(), 0}, true, false).status(),
                          KernelStatus::ok);
              });
              EXPECT_THROW(session.collect(), Error);
            }));
}

}  // namespace
}  // namespace sluice::test
