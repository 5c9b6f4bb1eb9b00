// Arrays through the pipeline: on every path, with conversion, by planes, and on a failing GPU.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cmath>
#include <fstream>
#include <thread>

#include "arrays/mock_view.hpp"
#include "formats/formats.hpp"
#include "memory/device.hpp"
#include "support/simulated_gpu.hpp"

namespace sluice::test {
namespace {

template <class Value>
Bytes bytes_of_values(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

template <class Value>
std::vector<Value> counting(std::size_t count) {
  std::vector<Value> values(count);
  std::iota(values.begin(), values.end(), Value{0});
  return values;
}

class PipelineTest : public IoConfigTest {
 protected:
  void SetUp() override {
    IoConfigTest::SetUp();
    SLUICE_SKIP_WITHOUT_HDF5();
  }

  static MockView transposed(ValueType type, const Counts& shape, std::size_t ghosts = 1) {
    return {space(), type, shape, MockView::by_columns(shape.size()), ghosts};
  }
  static MockView in_order(ValueType type, const Counts& shape) {
    return {space(), type, shape, MockView::by_rows(shape.size())};
  }
  StoredArray saved(const MockView& view, const Bytes& values, const std::string& name = "u.h5") {
    view.fill(values);
    save_one(scratch_.path(name), view);
    view.fill(Bytes(values.size(), 'p'));
    return ArrayFile(scratch_.path(name))["u"];
  }
  static Stream stream() { return {backend_of(space())}; }
};

class ArrayPaths : public PipelineTest {};

TEST_P(ArrayPaths, CarryEveryLayoutAndSayWhichRouteTheyTook) {
  const Counts shape{9, 130, 257};
  const Bytes values = random_bytes(9 * 130 * 257 * 4);
  const Buffer raw(space(), values.size());
  for (const char* name : {"u.h5", "u.safetensors"}) {
    for (const MockView& view :
         {transposed(ValueType::float32, shape), in_order(ValueType::float32, shape)}) {
      const StoredArray stored = saved(view, values, name);
      const Receipt receipt = read(view.span(), stored, options());
      EXPECT_TRUE(view.holds(values));
      EXPECT_EQ(receipt.bytes(), values.size());
      const Receipt plain = read(raw, Storage(scratch_.path(name)), 0, options());
      if (path() != Path::automatic) {
        EXPECT_EQ(receipt.route(), plain.route());
      }
      EXPECT_EQ(receipt.uncached_bytes() > 0, plain.uncached_bytes() > 0);
      if (path() == Path::mapped) {
        EXPECT_TRUE(fails_with(ErrorKind::unavailable, "mapped only reads",
                               [&] { save_one(scratch_.path(name), view, options()); }));
        continue;
      }
      EXPECT_EQ(save_one(scratch_.path(name), view, options()).bytes(), values.size());
      EXPECT_TRUE(same_bytes(values_of(ArrayFile(scratch_.path(name))["u"]), values));
    }
  }
}

TEST_P(ArrayPaths, NameADamagedBlock) {
  const Counts shape{300, 1024};
  const Bytes values = random_bytes(300 * 1024 * 8);
  (void)saved(in_order(ValueType::float64, shape), values);
  Bytes bytes = contents_of(scratch_.path("u.h5"));
  bytes.at(bytes.find(values.substr(0, 64)) + (217 * 1024 + 7) * 8) ^= 1;
  const StoredArray stored = ArrayFile(scratch_.file(bytes, "u.h5"))["u"];
  const std::string words = "'u' in " + scratch_.path("u.h5") +
                            " is damaged: the block of values from the index (217, 0)";
  for (const MockView& view :
       {transposed(ValueType::float64, shape), in_order(ValueType::float64, shape)}) {
    EXPECT_TRUE(
        fails_with(ErrorKind::wrong_bytes, words, [&] { read(view.span(), stored, options()); }));
    if (path() != Path::automatic) continue;
    EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, words,
                           [&] { enqueue_read(stream(), view.span(), stored).wait(); }));
  }
}

TEST_P(ArrayPaths, ServeACheckpoint) {
  const MockView view = transposed(ValueType::float64, {70, 50, 60});
  const Bytes values = random_bytes(view.bytes());
  view.fill(values);
  SpanCheckpoint saving(scratch_.path("run"),
                        {.transfer = path() == Path::mapped ? Options() : options()});
  saving.add("u", view.span());
  saving.save(stream(), 3);
  saving.wait();
  view.fill(Bytes(values.size(), 'p'));
  SpanCheckpoint restoring(scratch_.path("run"), {.transfer = options()});
  restoring.add("u", view.span());
  EXPECT_EQ(restoring.restore(stream()), 3);
  EXPECT_TRUE(view.holds(values));
}

SLUICE_ON_EVERY_BACKEND(ArrayPaths, file_configs);

class Converted : public PipelineTest {};

TEST_P(Converted, OnTheirWayOutAndIn) {
  const Counts shape{50, 3, 700};
  std::vector<double> given = counting<double>(50 * 3 * 700);
  std::vector<float> rounded;
  // Ten mantissa bits keep the eleven most significant bits of an integer.
  for (const double value : given) {
    const double unit = std::max(1.0, std::exp2(std::floor(std::log2(value + 0.5)) - 10));
    rounded.push_back(static_cast<float>(std::nearbyint(value / unit) * unit));
  }
  for (const char* name : {"u.h5", "u.npy", "u.safetensors"}) {
    const MockView view = transposed(ValueType::float64, shape);
    view.fill(bytes_of_values(given));
    SpanWriter writer(scratch_.path(name), {.piece = 4 * kib});
    writer.add("u", view.span()).as(ValueType::float32).keep_bits(10);
    EXPECT_EQ(writer.commit().bytes(), rounded.size() * sizeof(float));
    const StoredArray stored = ArrayFile(scratch_.path(name))["u"];
    EXPECT_TRUE(same_bytes(values_of(stored), bytes_of_values(rounded)));
    const MockView whole = in_order(ValueType::int64, shape);
    enqueue_read(stream(), whole.span(), stored.converted()).wait();
    EXPECT_TRUE(
        whole.holds(bytes_of_values(std::vector<std::int64_t>(rounded.begin(), rounded.end()))));
  }
}

TEST_P(Converted, NameTheFirstValueThatDoesNotFit) {
  const Counts shape{400, 500};
  std::vector<std::int32_t> values(400 * 500, 7);
  values[399 * 500] = 1000;
  values[124 * 500 + 3] = 999;
  values[123 * 500 + 456] = -129;
  const MockView wide = transposed(ValueType::int32, shape);
  const StoredArray stored = saved(wide, bytes_of_values(values)).converted();
  const MockView narrow = transposed(ValueType::int8, shape);
  const std::string words = " has the value -129 at the index (123, 456), which does not fit int8";
  wide.fill(bytes_of_values(values));
  for (const Options options : {Options{}, Options{.piece = 512}}) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "u.h5" + words,
                           [&] { read(narrow.span(), stored, options); }));
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "u.h5" + words,
                           [&] { enqueue_read(stream(), narrow.span(), stored, options).wait(); }));
    SpanWriter writer(scratch_.path("v.h5"), options);
    writer.add("v", wide.span()).as(ValueType::int8);
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'v'" + words, [&] { writer.commit(); }));
    EXPECT_FALSE(std::filesystem::exists(scratch_.path("v.h5")));
  }
  const MockView part = transposed(ValueType::int8, {100, 400});
  read(part.span(), stored.at({23, 56}));
  EXPECT_TRUE(part.holds(Bytes(100 * 400, 7))) << "a value beside the box does not count";
}

TEST_P(Converted, AreRefusedByNameWhereThatMakesNoSense) {
  const auto refuses = [](const char* words, const std::function<void()>& call) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, words, call));
  };
  const MockView whole = in_order(ValueType::int32, {4});
  const MockView complex = in_order(ValueType::complex64, {4});
  SpanWriter writer(scratch_.path("a.safetensors"));
  const AddedArray integers = writer.add("n", whole.span());
  const AddedArray waves = writer.add("z", complex.span());
  refuses("keep_bits rounds IEEE floats, but 'n' is stored as int32",
          [&] { integers.keep_bits(3); });
  refuses("'z' cannot be converted from complex64 to float64",
          [&] { waves.as(ValueType::float64); });
  refuses("a type that safetensors lacks", [&] { waves.as(ValueType::complex128); });
  writer.commit();
  refuses("too late for 'n'", [&] { integers.as(ValueType::int64); });
  const StoredArray stored = ArrayFile(scratch_.path("a.safetensors"))["z"];
  refuses("is complex64, but the View is int32", [&] { read(whole.span(), stored); });
  refuses("imaginary part", [&] { read(whole.span(), stored.converted()); });
  SpanCheckpoint checkpoint(scratch_.path("run"));
  const AddedArray exact = checkpoint.add("z", complex.span());
  refuses("refuses as()", [&] { exact.as(ValueType::complex128); });
  refuses("refuses keep_bits()", [&] { exact.keep_bits(3); });
}

TEST_P(Converted, AnIndexFixesAnAxisAndDropsIt) {
  const Counts shape{5, 6, 7, 8};
  const Bytes values = bytes_of_values(counting<std::int32_t>(5 * 6 * 7 * 8));
  for (const char* name : {"u.h5", "u.npy"}) {
    const StoredArray stored = saved(transposed(ValueType::int32, shape), values, name);
    const auto expect_box = [&](const StoredArray& source, const Counts& seen, const Counts& start,
                                const Counts& extents) {
      const MockView view = transposed(ValueType::int32, seen);
      read(view.span(), source);
      EXPECT_TRUE(view.holds(box_of(values, 4, shape, start, extents)));
    };
    EXPECT_EQ(stored.index(1, 4).shape(), (Counts{5, 7, 8}));
    EXPECT_EQ(stored.index(1, 4).bytes(), 5 * 7 * 8 * 4);
    expect_box(stored.index(0, 3), {6, 7, 8}, {3, 0, 0, 0}, {1, 6, 7, 8});
    expect_box(stored.index(1, 4).index(1, 2), {5, 8}, {0, 4, 2, 0}, {5, 1, 1, 8});
    expect_box(stored.index(3, 7).index(0, 1).at({2, 3}), {4, 2}, {1, 2, 3, 7}, {1, 4, 2, 1});
    expect_box(stored.at({1, 0, 2, 3}).index(1, 5), {2, 2, 2}, {1, 5, 2, 3}, {2, 1, 2, 2});
    expect_box(stored.index(0, 4).index(0, 5).index(0, 6).index(0, 7), {}, {4, 5, 6, 7},
               {1, 1, 1, 1});
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument,
                           "(5, 7, 8), and so no index 7 on the axis 1",
                           [&] { (void)stored.index(1, 0).index(1, 7); }));
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "on the axis 4",
                           [&] { (void)stored.index(4, 0); }));
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "call index() first", [&] {
      (void)stored.at({1, 0, 2, 3}).index(0, 0);
    }));
  }
}

SLUICE_ON_EVERY_BACKEND(Converted, spaces_of);

TEST(ArraySpans, MayHaveATypeThatTheFormatLacksIfTheyAreConverted) {
  const Scratch scratch;
  const std::uint16_t one_and_a_half = 0x3fc0;
  SpanWriter writer(scratch.path("u.npy"));
  writer.add("u", {ValueType::bfloat16, &one_and_a_half, Space::host, {1}}).as(ValueType::float32);
  writer.commit();
  float found = 0;
  read(ArraySpan(&found, Space::host, {1}), ArrayFile(scratch.path("u.npy")).only_array());
  EXPECT_EQ(found, 1.5F);
}

TEST(ArraySpans, LeaveNoEdgesInThePageCacheAfterDirectWrites) {
  const Scratch scratch;
  const auto values = counting<std::int16_t>(20 * mib + 1);
  SpanWriter writer(scratch.path("u.safetensors"), {.page_cache = PageCache::bypass});
  writer.add("a", {ValueType::int16, values.data(), Space::host, {3}});
  writer.add("b", {ValueType::int16, &values[3], Space::host, {values.size() - 3}});
  if (writer.commit().uncached_bytes() == 0) GTEST_SKIP() << "this file system has no O_DIRECT";
  const int file = open(scratch.path("u.safetensors").c_str(), O_RDONLY);
  const auto size = static_cast<std::size_t>(lseek(file, 0, SEEK_END));
  void* const pages = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  std::vector<unsigned char> resident(size / detail::page_size() + 1);
  EXPECT_EQ(mincore(pages, size, resident.data()), 0);
  EXPECT_EQ(std::ranges::count(resident, 1), 0);
  munmap(pages, size);
  close(file);
}

TEST(ArraySpans, MayInterleaveInOneReadButNotOverlap) {
  const Scratch scratch;
  std::array<std::int32_t, 6> values{1, 2, 3};
  const auto from = [&](std::size_t first, std::uint64_t stride) {
    return ArraySpan(&values.at(first), Space::host, {3}, {stride});
  };
  SpanWriter writer(scratch.path("u.safetensors"));
  writer.add("u", from(0, 1));
  writer.commit();
  const StoredArray u = ArrayFile(scratch.path("u.safetensors"))["u"];
  const auto read_both = [&](const ArraySpan& one, const ArraySpan& other) {
    read_arrays(Stream{}, std::array{ArrayPart{one, u}, ArrayPart{other, u}});
  };
  read_both(from(0, 2), from(1, 2));
  EXPECT_EQ(values, (std::array{1, 1, 2, 2, 3, 3}));
  for (const ArraySpan& other : {from(2, 1), from(3, 1), from(0, 2)}) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "share their memory",
                           [&] { read_both(from(2, 1), other); }));
  }
}

TEST(ArraySpans, AreRefusedIfNoMemoryCouldHoldThem) {
  double value = 0;
  const auto refuses = [&](const char* words, const Indices& shape, const Indices& strides) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, words,
                           [&] { ArraySpan(&value, Space::host, shape, strides); }));
  };
  refuses("the strides (1,) do not fit the shape (2, 3)", {2, 3}, {1});
  refuses("no memory holds", {2, 3}, {3, -1});
  refuses("no memory holds", {1LL << 40, 1LL << 40}, {});
  refuses("limit of 8", Counts(9, 1), {});
}

TEST(Layouts, FollowEachChangeOfShapesAndAttributes) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const Scratch scratch;
  std::vector<float> values(60'000);
  SpanCheckpoint checkpoint(scratch.path("run"), {.keep = 9});
  std::uint64_t step = 0;
  for (const std::uint64_t length : {50'000, 50'000, 60'000, 60'000, 50'000}) {
    std::iota(values.begin(), values.end(), static_cast<float>(++step));
    checkpoint.add("u", {values.data(), Space::host, {length}}).set("zero", step < 4 ? 0.0 : -0.0);
    checkpoint.set("text", std::string(step * 1000, 'a'));
    checkpoint.save({}, step);
    const ArrayFile file(scratch.path(fmt::format("run/step-{:010}.h5", step)));
    EXPECT_EQ(file.get<std::string>("text").size(), step * 1000);
    EXPECT_EQ(std::signbit(file["u"].get<double>("zero")), step >= 4);
    std::vector<float> stored(length);
    read({stored.data(), Space::host, {length}}, file["u"]);
    EXPECT_TRUE(std::ranges::equal(stored, std::span(values).first(length)));
  }
}

TEST(Saves, AreIntactEvenIfAnotherThreadChangesTheView) {
  const Scratch scratch;
  // The Linux kernel modifies the memory, so that ThreadSanitizer has no race to report.
  const detail::Descriptor noise = detail::Descriptor::open("/dev/urandom", O_RDONLY);
  const Buffer memory(Space::host, 64 * kib);
  std::atomic<bool> is_done = false;
  std::jthread changer([&] {
    while (!is_done && syscall(SYS_read, noise.get(), memory.data(), memory.size()) > 0) {
    }
  });
  for (int round = 0; round < 20; ++round) {
    SpanWriter writer(scratch.path("u.safetensors"));
    writer.add("u", ConstArraySpan(memory.data(), Space::host, {memory.size()}));
    writer.commit();
    EXPECT_NO_THROW((void)values_of(ArrayFile(scratch.path("u.safetensors"))["u"]));
  }
  is_done = true;
}

TEST(OpenFiles, NoticeANewHeaderWithTheSameSizeAndTime) {
  const Scratch scratch;
  const std::string name = scratch.path("u.npy");
  const MockView view(Space::host, ValueType::int32, {3, 3}, MockView::by_rows(2));
  save_one(name, view);
  // A timestamp in the future is still too recent when a slow machine opens the file.
  const auto time = std::filesystem::file_time_type::clock::now() + std::chrono::seconds(1);
  std::filesystem::last_write_time(name, std::chrono::floor<std::chrono::seconds>(time));
  const StoredArray stored = ArrayFile(name)["u"];
  read(view.span(), stored);
  const std::size_t place = contents_of(name).find("<i4");
  std::fstream(name).seekp(static_cast<std::streamoff>(place)) << "<f4";
  std::filesystem::last_write_time(name, std::chrono::floor<std::chrono::seconds>(time));
  EXPECT_TRUE(fails_with(ErrorKind::replaced, "written to", [&] { read(view.span(), stored); }));
}

class SimulatedPipeline : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu_ == nullptr) GTEST_SKIP() << "needs --simulated-gpu";
    SLUICE_SKIP_WITHOUT_HDF5();
    release_idle_resources();
    view_.emplace(Space::cuda, ValueType::float64, Counts{40, 50, 60}, MockView::by_columns(3), 2);
    stream_ = Stream::cuda(gpu_->create_stream());
  }
  void TearDown() override {
    if (gpu_ != nullptr) gpu_->is_full = false;
  }

  /// Returns how many kernels a writer, each kind of read and a checkpoint launch in total.
  std::size_t use_every_call(bool compresses = false) {
    const std::size_t before = gpu_->launches;
    const Bytes values = random_bytes(view_->bytes());
    view_->fill(values);
    SpanWriter writer(scratch_.path("u.h5"));
    const AddedArray added = writer.add("u", view_->span());
    if (compresses) added.compressed();
    writer.commit();
    SpanCheckpoint checkpoint(scratch_.path("run"), {.compress = compresses});
    checkpoint.add("u", view_->span());
    checkpoint.save(stream_, 1);
    const StoredArray stored = ArrayFile(scratch_.path("u.h5"))["u"];
    for (const std::function<void()>& call : std::initializer_list<std::function<void()>>{
             [&] { checkpoint.restore(stream_); }, [&] { read(view_->span(), stored); },
             [&] { enqueue_read(stream_, view_->span(), stored).wait(); }}) {
      checkpoint.wait();
      view_->fill(Bytes(values.size(), 'p'));
      call();
      EXPECT_TRUE(view_->holds(values));
    }
    return gpu_->launches - before;
  }

  SimulatedGpu* gpu_ = SimulatedGpu::get();
  Scratch scratch_;
  std::optional<MockView> view_;
  Stream stream_;
};

TEST_F(SimulatedPipeline, AFullGpuLeavesTheStagesToTheCpu) {
  EXPECT_GE(use_every_call(), 10);
  EXPECT_GE(use_every_call(true), 17);
  release_idle_resources();
  gpu_->is_full = true;
  EXPECT_EQ(use_every_call() + use_every_call(true), 0);
}

TEST_F(SimulatedPipeline, WrongKernelsAreRefused) {
  // Uses the other device, since kernels that were rejected on a device stay rejected.
  const detail::DeviceScope scope({gpu_, 0});
  SetUp();
  gpu_->has_broken_kernels = true;
  const std::string printed = printed_by([&] { use_every_call(); });
  gpu_->has_broken_kernels = false;
  EXPECT_EQ(printed,
            "sluice: Sluice's kernels give wrong results on this GPU; the CPU does their work\n");
  EXPECT_EQ(use_every_call(), 0);
}

TEST_F(SimulatedPipeline, ScratchIsBoundedAndGivenBack) {
  const Counts shape{64, 1024, 40};
  const std::size_t idle = gpu_->device_bytes();
  {
    const MockView view(Space::cuda, ValueType::complex128, shape, MockView::by_columns(3));
    const std::size_t before = gpu_->device_bytes();
    save_one(scratch_.path("u.h5"), view);
    const StoredArray stored = ArrayFile(scratch_.path("u.h5"))["u"];
    std::vector<Request> requests;
    requests.reserve(12);
    for (int count = 0; count < 12; ++count)
      requests.push_back(read_async({}, view.span(), stored, {.piece = 64 * kib}));
    wait_all(requests);
    EXPECT_GT(gpu_->device_bytes(), before);
    EXPECT_LE(gpu_->device_bytes(), before + 256 * mib);
  }
  release_idle_resources();
  EXPECT_EQ(gpu_->device_bytes(), idle);
}

TEST_F(SimulatedPipeline, AFailedOrCancelledReadLeavesNoKernelBehind) {
  save_one(scratch_.path("u.h5"), *view_);
  const StoredArray stored = ArrayFile(scratch_.path("u.h5"))["u"];
  for (std::size_t nth = 1; nth < 12; ++nth) {
    Bytes bytes = contents_of(scratch_.path("u.h5"));
    bytes.at(bytes.size() / 13 * nth) ^= 1;
    const StoredArray damaged = ArrayFile(scratch_.file(bytes))["u"];
    EXPECT_THROW(read(view_->span(), damaged, {.piece = 512}), Error);
    EXPECT_EQ(gpu_->pending_work(), 0);
    const std::size_t before = gpu_->launches;
    Request request = read_async({}, view_->span(), stored, {.piece = 512});
    while (gpu_->launches < before + nth && !request.test()) std::this_thread::yield();
    request.cancel();
    (void)request.test_for(std::chrono::hours(1));
    EXPECT_EQ(gpu_->pending_work(), 0);
  }
}

TEST_F(SimulatedPipeline, ShortRowsOfARawTransferTakeTheKernel) {
  view_.emplace(Space::cuda, ValueType::float32, Counts{9000, 5}, MockView::by_rows(2), 2);
  const Storage storage(scratch_.file(random_bytes(view_->bytes())));
  const ArraySpan span = view_->span();
  const Stream none;
  const auto read_rows = [&] {
    detail::move_now(&none, Direction::read,
                     {{span.data(), span.bytes(), span.space()}, span.layout()}, storage, 0, {});
  };
  read_rows();
  const std::size_t before = gpu_->launches;
  read_rows();
  EXPECT_GT(gpu_->launches, before);
}

}  // namespace
}  // namespace sluice::test
