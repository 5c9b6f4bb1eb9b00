// Tests each ordering that docs/fencing.md promises, with a negative control for each.

#include "fencing/fencing_test.hpp"
#include "fencing/tools_recorder.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

constexpr std::uint64_t first_offset = 0;

/// Returns every blocking call that reads the file into the View after the work of `exec_`.
template <class Test>
std::vector<typename Test::Call> ordered_reads(Test& test) {
  const Kokkos::View<const std::uint64_t*, Kokkos::HostSpace> zero(&first_offset, 1);
  const ConstSpan offsets(&first_offset, sizeof first_offset, Space::host);
  return {
      {"read", [&] { read(test.view_, test.storage_); }},
      {"read(exec)", [&] { read(test.exec_, test.view_, test.storage_); }},
      {"read_async", [&] { read_async(test.exec_, test.view_, test.storage_).wait(); }},
      {"read_batch(exec)", [&, zero] { read_batch(test.exec_, test.view_, test.storage_, zero); }},
      {"enqueue_read", [&] { enqueue_read(test.exec_, test.view_, test.storage_).wait(); }},
      {"read_segments",
       [&] { read_segments(test.exec_, std::array{Segment{span_of(test.view_)}}, test.storage_); }},
      {"read_segments_async",
       [&] {
         read_segments_async(test.exec_, std::array{Segment{span_of(test.view_)}}, test.storage_)
             .wait();
       }},
      {"read(pointer)", [&] { read(span_of(test.view_), test.storage_); }},
      {"read(stream)", [&] { read(test.stream(), span_of(test.view_), test.storage_); }},
      {"read_batch(pointer)",
       [&, offsets] { read_batch(span_of(test.view_), test.storage_, offsets); }},
      {"read_batch(stream)",
       [&, offsets] { read_batch(test.stream(), span_of(test.view_), test.storage_, offsets); }}};
}

SLUICE_ORDERING(KernelThenWrite);

TYPED_TEST(KernelThenWrite, TheFileGetsTheKernelsValues) {
  const std::vector<typename TestFixture::Call> writes{
      {"write", [this] { write(this->storage_, this->view_); }},
      {"write(exec)", [this] { write(this->exec_, this->storage_, this->view_); }},
      {"write_async", [this] { write_async(this->exec_, this->storage_, this->view_).wait(); }},
      {"write_segments",
       [this] {
         write_segments(this->exec_, this->storage_, std::array{Segment{span_of(this->view_)}});
       }},
      {"write_segments_async",
       [this] {
         write_segments_async(this->exec_, this->storage_,
                              std::array{Segment{span_of(this->view_)}})
             .wait();
       }},
      {"write(pointer)", [this] { write(this->storage_, span_of(this->view_)); }},
      {"write(stream)", [this] { write(this->stream(), this->storage_, span_of(this->view_)); }}};
  for (const auto& [name, call] : writes) {
    this->close_gate(this->exec_);
    TypeParam::fill(this->exec_, this->view_, 'k');
    this->call_and_open_gate(call);
    EXPECT_TRUE(same_bytes(this->stored(), this->all('k'))) << name;
    this->start_over();
  }
}

TYPED_TEST(KernelThenWrite, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  write(Stream{}, this->storage_, span_of(this->view_));
  EXPECT_TRUE(same_bytes(this->stored(), this->all('o')));
}

SLUICE_ORDERING(KernelThenRead);

TYPED_TEST(KernelThenRead, TheKernelSeesTheOldValues) {
  for (const auto& [name, call] : ordered_reads(*this)) {
    this->close_gate(this->exec_);
    TypeParam::copy(this->exec_, this->seen_, this->view_);
    this->call_and_open_gate(call);
    Kokkos::fence();
    EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->all('o'))) << name;
    EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('f'))) << name;
    this->start_over();
  }
}

TYPED_TEST(KernelThenRead, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  read(Stream{}, span_of(this->view_), this->storage_);
  this->open_gate();
  Kokkos::fence();
  EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->all('f')));
}

/// Runs `check` after each kind of read call, and after a read on each path.
template <class Test, class Check>
void after_every_read(Test& test, const Check& check) {
  auto calls = ordered_reads(test);
  for (const Path path : all_paths) {
    if (test.storage_.why_unavailable(path, span_of(test.view_).space())) continue;
    for (const std::size_t piece : {Test::size, Test::size / 8})
      calls.emplace_back(to_string(path).data(), [&test, path, piece] {
        read(test.exec_, test.view_, test.storage_, 0, {.path = path, .piece = piece});
      });
  }
  for (const auto& [name, call] : calls) {
    SCOPED_TRACE(name);
    call();
    check();
    test.start_over();
  }
}

SLUICE_ORDERING(ReadThenKernel);

TYPED_TEST(ReadThenKernel, AKernelOnAnyInstanceSeesTheData) {
  after_every_read(*this, [this] {
    TypeParam::copy(this->other_, this->seen_, this->view_);
    this->other_.fence();
    EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->all('f')));
  });
}

TYPED_TEST(ReadThenKernel, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  const Request not_waited_for = read_async(this->exec_, this->view_, this->storage_);
  TypeParam::copy(this->other_, this->seen_, this->view_);
  this->other_.fence();
  EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->all('o')));
  this->open_gate();
}

SLUICE_ORDERING(ReadThenHost);

TYPED_TEST(ReadThenHost, TheHostSeesTheData) {
  after_every_read(
      *this, [this] { EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('f'))); });
}

TYPED_TEST(ReadThenHost, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  const Request not_waited_for = read_async(this->exec_, this->view_, this->storage_);
  EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('o')));
  this->open_gate();
}

SLUICE_ORDERING(TwoInstances);

TYPED_TEST(TwoInstances, ACallWithoutOneFollowsBoth) {
  this->close_gate(this->other_);
  TypeParam::fill(this->other_, this->view_, 'k');
  this->call_and_open_gate([this] { write(this->storage_, this->view_); });
  EXPECT_TRUE(same_bytes(this->stored(), this->all('k')));
}

TYPED_TEST(TwoInstances, ACallWithOneFollowsThatOneWhileTheOtherIsHeldBack) {
  this->close_gate(this->other_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  write(this->exec_, this->storage_, this->view_);
  EXPECT_TRUE(same_bytes(this->stored(), this->all('k')));
  read_async(this->exec_, this->seen_, this->storage_).wait();
  EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->all('k')));
  this->start_over();
}

TYPED_TEST(TwoInstances, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->other_);
  TypeParam::fill(this->other_, this->view_, 'k');
  write(this->exec_, this->storage_, this->view_);
  EXPECT_TRUE(same_bytes(this->stored(), this->all('o')));
}

SLUICE_ORDERING(DroppedRequest);

TYPED_TEST(DroppedRequest, HasEndedWhenItIsGone) {
  for (const bool is_assigned_over : {false, true}) {
    this->close_gate(this->exec_);
    TypeParam::fill(this->exec_, this->view_, 'k');
    this->call_and_open_gate([&] {
      std::optional<Request> request = write_async(this->exec_, this->storage_, this->view_);
      is_assigned_over ? void(*request = Request()) : request.reset();
      EXPECT_TRUE(same_bytes(this->stored(), this->all('k')));
    });
    this->start_over();
  }
}

TYPED_TEST(DroppedRequest, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  const Request kept = write_async(this->exec_, this->storage_, this->view_);
  EXPECT_TRUE(same_bytes(this->stored(), this->all('f')));
  this->open_gate();
}

template <class Machine>
class KernelReaderThenHost : public FencingTest<Machine> {
 public:
  KernelReaderThenHost() {
    Machine::read_in_kernel(this->exec_, reader_->handle(), this->view_);
    reader_->finish();
    this->start_over();
    this->close_gate(this->exec_);
    Machine::read_in_kernel(this->exec_, reader_->handle(), this->view_);
  }
  ~KernelReaderThenHost() override { this->open_gate(); }

  std::optional<KernelReader<typename Machine::Exec>> reader_{
      std::in_place, this->exec_, this->storage_, this->view_, KernelOptions{.rings = 1}};
};
TYPED_TEST_SUITE(KernelReaderThenHost, Machines, MachineName);

TYPED_TEST(KernelReaderThenHost, SeesTheDataAfterFinish) {
  this->call_and_open_gate([this] {
    EXPECT_EQ(this->reader_->finish().bytes(), this->size);
    EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('f')));
  });
}

TYPED_TEST(KernelReaderThenHost, SeesTheDataOnceTheReaderIsGone) {
  this->call_and_open_gate([this] {
    this->reader_.reset();
    EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('f')));
  });
}

TYPED_TEST(KernelReaderThenHost, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('o')));
}

template <class Machine>
class TileThenRefill : public FencingTest<Machine> {
 public:
  /// Streams two tiles through one View. Kernels on `worker` collect the tiles, and are gated from
  /// the first tile on.
  void stream(const typename Machine::Exec& worker) {
    put_file(this->file_, halves_);
    ring_.stream(this->exec_, this->storage_, [&](const auto& tile, std::uint64_t first) {
      if (first == 0) this->close_gate(worker);
      Machine::collect(worker, this->seen_, first, tile);
    });
  }

  const Bytes halves_ = Bytes(this->size / 2, 'a') + Bytes(this->size / 2, 'b');
  const typename Machine::Ring ring_{this->size / 2, 1};
};
TYPED_TEST_SUITE(TileThenRefill, Machines, MachineName);

TYPED_TEST(TileThenRefill, EachKernelSeesItsOwnTileAndHasEndedWithTheStream) {
  this->call_and_open_gate([this] {
    this->stream(this->exec_);
    EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->halves_));
  });
}

TYPED_TEST(TileThenRefill, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->stream(this->other_);
  this->open_gate();
  Kokkos::fence();
  EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->all('b')));
}

/// Kokkos can be finalized only once, so this function runs in its own process and then exits. The
/// gate is never opened: it releases the kernel when it times out.
template <class Machine>
[[noreturn]] void leave_work_in_flight(bool finalizes, bool enqueues = false) {
  const Bytes before(4096, 'f');
  bool is_as_expected = false;
  {
    const Scratch scratch;
    const Storage storage(scratch.file(before), Mode::update);
    const Buffer words(detail::space_with(backend_of(Machine::space), detail::MemoryKind::pinned),
                       sizeof(GateWords));
    std::optional<Request> request;
    std::optional<KernelReader<typename Machine::Exec>> reader;
    {
      const typename Machine::Exec exec{};
      const auto view = Machine::make_view(before.size());
      reader.emplace(exec, storage, Machine::make_view(1), KernelOptions{.rings = 1});
      Machine::fill(exec, view, 'o');
      if (!Machine::why_no_hazard())
        Machine::hold(exec, new (words.data()) GateWords{},
                      finalizes ? 200'000'000 : 5'000'000'000);
      Machine::fill(exec, view, 'k');
      (void)request.emplace(enqueues ? enqueue_write(exec, storage, view)
                                     : write_async(exec, storage, view));
    }
    if (finalizes) {
      Kokkos::finalize();
      is_as_expected =
          request->test() && contents_of(storage.name()) == Bytes(before.size(), 'k') &&
          fails_with(ErrorKind::invalid_argument, "finalized", [&] { reader->finish(); });
    } else {
      is_as_expected = !request->test() && contents_of(storage.name()) == before;
      detail::store_release(&reinterpret_cast<GateWords*>(words.data())->open, 1);
    }
  }
  std::_Exit(is_as_expected ? 0 : 1);
}

template <class Machine>
class Finalize : public testing::Test {
 public:
  Finalize() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};
TYPED_TEST_SUITE(Finalize, Machines, MachineName);

TYPED_TEST(Finalize, EndsRequestsAndReadersFirst) {
  EXPECT_EXIT(leave_work_in_flight<TypeParam>(true), testing::ExitedWithCode(0), "");
}

TYPED_TEST(Finalize, EndsEnqueuedRequestsFirst) {
  EXPECT_EXIT(leave_work_in_flight<TypeParam>(true, true), testing::ExitedWithCode(0), "");
}

TYPED_TEST(Finalize, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  EXPECT_EXIT(leave_work_in_flight<TypeParam>(false), testing::ExitedWithCode(0), "");
}

SLUICE_ORDERING(NoGlobalFence);

TYPED_TEST(NoGlobalFence, InACallWithAnExecutionSpace) {
  const ToolsRecorder tools;
  read(this->exec_, this->view_, this->storage_);
  write(this->exec_, this->storage_, this->view_);
  read_async(this->exec_, this->view_, this->storage_).wait();
  write_async(this->exec_, this->storage_, this->view_).wait();
  enqueue_read(this->exec_, this->view_, this->storage_).wait();
  enqueue_write(this->exec_, this->storage_, this->view_).wait();
  read_batch(this->exec_, this->view_, this->storage_,
             Kokkos::View<const std::uint64_t*, Kokkos::HostSpace>(&first_offset, 1));
  EXPECT_EQ(tools.global_fences(), 0);
  EXPECT_EQ(tools.closed_regions(),
            (std::vector<std::string>{"sluice::read", "sluice::write", "sluice::read_async",
                                      "sluice::write_async", "sluice::enqueue_read",
                                      "sluice::enqueue_write", "sluice::read_batch"}));
}

TYPED_TEST(NoGlobalFence, ToolsSeeEachTransferUntilItsEnd) {
  const ToolsRecorder tools;
  Request request = read_async(this->exec_, this->view_, this->storage_);
  write(this->exec_, this->storage_, this->seen_, this->size);
  request.wait();
  EXPECT_EQ(tools.transfers(),
            (std::vector<std::string>{"sluice::read " + this->view_.label(),
                                      "write " + std::to_string(this->size), "stop"}));
}

TYPED_TEST(NoGlobalFence, Control) {
  const ToolsRecorder tools;
  read(this->view_, this->storage_);
  EXPECT_GT(tools.global_fences(), 0);
}

#if !defined(SLUICE_GPU_KOKKOS)

/// Simulates a GPU on which the host may touch managed memory only while no kernel is running.
class NoConcurrentManagedAccess : public FencingTest<Deferred<Space::cuda_managed>> {
 public:
  using Machine = Deferred<Space::cuda_managed>;
  ~NoConcurrentManagedAccess() override { Machine::gpu().concurrent_managed_access = true; }

  /// Launches an unrelated kernel on another instance, and returns whether it is still pending
  /// after `call`.
  bool leaves_a_kernel_running(const std::function<void()>& call) {
    Machine::fill(other_, seen_, 'k');
    call();
    const bool is_running = Machine::gpu().pending_work() > 0;
    start_over();
    return is_running;
  }
};

TEST_F(NoConcurrentManagedAccess, EveryCallLeavesTheDeviceIdle) {
  Machine::gpu().concurrent_managed_access = false;
  KernelReader reader(exec_, storage_, view_, {.rings = 1});
  auto calls = ordered_reads(*this);
  calls.emplace_back("finish", [&] { reader.finish(); });
  for (const auto& [name, call] : calls) EXPECT_FALSE(leaves_a_kernel_running(call)) << name;
}

TEST_F(NoConcurrentManagedAccess, TheMemoryIsTouchedOnlyOnceTheDeviceIsIdle) {
  Machine::gpu().concurrent_managed_access = false;
  Machine::fill(other_, view_, 'k');
  write(exec_, storage_, view_);
  EXPECT_TRUE(same_bytes(stored(), all('k')));
  for (const auto& [name, call] : ordered_reads(*this)) {
    start_over();
    Machine::copy(other_, seen_, view_);
    call();
    EXPECT_TRUE(same_bytes(Machine::look(seen_), all('o')) &&
                same_bytes(Machine::look(view_), all('f')))
        << name;
  }
}

TEST_F(NoConcurrentManagedAccess, AKernelThatIsLaunchedDuringATransferIsWaitedFor) {
  Machine::gpu().concurrent_managed_access = false;
  for (const auto& [name, call] : ordered_reads(*this)) {
    Machine::gpu().at_next_prefetch = [this] { Machine::fill(other_, seen_, 'k'); };
    call();
    EXPECT_TRUE(same_bytes(Machine::look(seen_), all('k'))) << name;
    start_over();
  }
}

TEST_F(NoConcurrentManagedAccess, ManagedOffsetsAreTouchedOnlyOnceTheDeviceIsIdle) {
  Machine::gpu().concurrent_managed_access = false;
  const auto offsets = Machine::make_view(sizeof(std::uint64_t));
  const Buffer rows(Space::host, size);
  EXPECT_FALSE(
      leaves_a_kernel_running([&] { read_batch(Stream{}, rows, storage_, span_of(offsets)); }));
}

TEST_F(NoConcurrentManagedAccess, Control) {
  EXPECT_TRUE(leaves_a_kernel_running([this] { read(exec_, view_, storage_); }));
}

#endif

}  // namespace sluice::test
