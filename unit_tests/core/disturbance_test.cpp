// Sluice must not disturb the GPU program that calls it. unit_tests/cuda checks the same on a real
// GPU.

#include <cstdlib>
#include <thread>

#include "../backends/cuda/cufile_log.hpp"
#include "device_io/kernel_session.hpp"
#include "support/simulated_gpu.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

class SimulatedProgram : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu_ == nullptr) GTEST_SKIP() << "needs --simulated-gpu";
    release_idle_resources();
  }

  /// Makes blocking and non-blocking transfers, on a thread that has never selected a device.
  void move_by_every_way(const Buffer& memory, Stream stream) const {
    std::thread([&] {
      for (const IoConfig& config : read_configs(Backend::cuda)) {
        const Storage storage(config.emulated ? "emulated:" + file_ : file_, Mode::update);
        if (config.space != memory.space() ||
            (config.page_cache == PageCache::bypass && !can_bypass_))
          continue;
        const Options options{config.path, 4, 0, piece, config.page_cache};
        read(stream, memory, storage, 0, options);
        read_async(stream, memory, storage, 0, options).wait();
        if (config.path != Path::mapped) write_async(stream, storage, memory, 0, options).wait();
      }
      release_idle_resources();
      EXPECT_EQ(gpu_->current_device(), 0);
    }).join();
    EXPECT_TRUE(same_bytes(contents_of(file_), stored_));
  }

  SimulatedGpu* gpu_ = SimulatedGpu::get();
  Scratch scratch_;
  const Bytes stored_ = random_bytes(mib);
  const std::string file_ = scratch_.file(stored_);
  const bool can_bypass_ = !Storage(file_).why_unavailable(Path::direct, Space::host);
};

TEST_F(SimulatedProgram, OnTheSecondOfTwoDevicesGetsNoContextOnTheFirst) {
  std::thread([&] {
    gpu_->forget_contexts();
    gpu_->set_device(1);
    const Stream stream = Stream::cuda(gpu_->create_stream(), 1);
    const Storage storage(file_);
    std::optional<Buffer> memory(std::in_place, Space::cuda, mib);
    move_by_every_way(*memory, stream);
    move_by_every_way(Buffer(Space::cuda_managed, mib), stream);
    std::optional<Registration> mapping(std::in_place, storage, Space::cuda);
    std::optional<Registration> for_cufile(std::in_place, storage, *memory);
    std::thread([&] {
      EXPECT_EQ(read(stream, *memory, storage).route(), Route::mapped);
      (void)mapping->mapping(Backend::cuda);
      detail::KernelSession(storage.state(), stream, *memory, true, {.rings = 1}).collect();
      mapping.reset();
      for_cufile.reset();
      memory.reset();
      release_idle_resources();
    }).join();
  }).join();
  EXPECT_EQ(gpu_->contexts(), std::set{1});

  std::thread([&] { gpu_->destroy_stream(gpu_->create_stream()); }).join();
  EXPECT_EQ(gpu_->contexts(), (std::set{0, 1})) << "the control: a bare call on a new thread";
}

TEST_F(SimulatedProgram, AllocatesAndPinsOnTheDeviceOfItsStream) {
  std::thread([&] {
    gpu_->forget_contexts();
    const Stream second = Stream::cuda(nullptr, 1);
    const Storage storage(file_);
    const Registration mapping(second, storage, Space::cuda, 0, mib);
    for (const Space space : {Space::cuda, Space::cuda_managed, Space::cuda_pinned}) {
      const Buffer memory(second, space, mib);
      EXPECT_EQ(gpu_->locate(memory.data()).device, 1);
      read(second, memory, storage);
      EXPECT_TRUE(same_bytes(gpu_->look(memory.data(), mib), stored_));
    }
    release_idle_resources();
  }).join();
  EXPECT_EQ(gpu_->contexts(), std::set{1});
}

TEST_F(SimulatedProgram, IsEndedByACallOnTheWrongDevice) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Buffer on_first(Stream::cuda(nullptr, 0), Space::cuda, 1);
  const auto fill_from_second = [&] {
    std::filesystem::remove_all(scratch_.directory());
    gpu_->fill(on_first.data(), {}, 1, nullptr);
  };
  EXPECT_DEATH(fill_from_second(), "memory of device 0 was used on device 1");
}

TEST_F(SimulatedProgram, KeepsItsGraphCaptureWhileTransfersRun) {
  const Stream captured = Stream::cuda(gpu_->create_stream());
  const Stream other = Stream::cuda(gpu_->create_stream());
  gpu_->begin_capture(captured.handle);
  {
    const Buffer memory(Space::cuda, mib);
    const Storage storage(file_);
    const Registration held(storage, Space::cuda);
    move_by_every_way(memory, other);
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "being captured",
                           [&] { read(captured, memory, storage); }));
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "being captured",
                           [&] { (void)read_async(captured, memory, storage); }));
  }
  EXPECT_TRUE(gpu_->end_capture());

  gpu_->begin_capture(captured.handle);
  gpu_->wait_for_stream(other.handle);
  EXPECT_FALSE(gpu_->end_capture()) << "the control: a bare wait, in the thread's own mode";
}

TEST_F(SimulatedProgram, MayResetItsDeviceBetweenRequests) {
  const Buffer memory(Space::cuda, mib);
  const Storage storage(file_);
  const Registration held(storage, Space::cuda);
  for (int turn = 0; turn < 3; ++turn) {
    for (const Path path : {Path::staged, Path::mapped, Path::automatic}) {
      upload(memory, Bytes(mib, 'g'));
      read(memory, storage, 0, {.path = path, .piece = piece});
      EXPECT_TRUE(same_bytes(download(memory), stored_));
    }
    gpu_->reset();
  }
  release_idle_resources();
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread looks at the environment
TEST(CufileLog, IsSilencedOnlyWhileItStartsAndUnlessTheUserHasChosenAPlace) {
  const Scratch scratch;
  const auto place_with = [&](const std::string& settings) {
    setenv("CUFILE_ENV_PATH_JSON", scratch.file(settings).c_str(), 1);
    const detail::CufileLogSilenced silenced;
    const char* place = std::getenv("CUFILE_LOGFILE_PATH");
    return std::string(place != nullptr ? place : "cuFile's choice");
  };
  unsetenv("CUFILE_LOGFILE_PATH");
  EXPECT_EQ(place_with(R"({"logging": { //"dir": "/home/x")"), "/dev/null");
  EXPECT_EQ(place_with(R"({"logging": { "dir": "/var/log" // mine)"), "cuFile's choice");
  setenv("CUFILE_LOGFILE_PATH", "mine.log", 1);
  EXPECT_EQ(place_with("{}"), "mine.log");
  unsetenv("CUFILE_LOGFILE_PATH");
  unsetenv("CUFILE_ENV_PATH_JSON");
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace sluice::test
