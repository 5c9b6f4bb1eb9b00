// Sluice must not disturb a CUDA program. These tests use NVIDIA's real runtime.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>
#include <thread>

#include "memory/runtime.hpp"
#include "support/process_limits.hpp"
#include "support/spaces.hpp"
#include "support/verdict.hpp"

namespace sluice::test {
namespace {

template <class Function>
Function* driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

bool has_context() {
  unsigned flags = 0;
  int is_active = 0;
  driver<decltype(cuDevicePrimaryCtxGetState)>("cuDevicePrimaryCtxGetState")(0, &flags, &is_active);
  return is_active != 0;
}

class CudaProgram : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = why_unavailable(Space::cuda)) GTEST_SKIP() << *reason;
  }

  static cudaStream_t new_stream() {
    cudaStream_t stream = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    return stream;
  }

  /// Captures a graph in the default mode while `meanwhile` runs. Returns whether the graph is
  /// correct.
  static bool captures_beside(const std::function<void(cudaStream_t)>& meanwhile) {
    const Buffer filled = buffer_with(Space::cuda, "old");
    cudaStream_t stream = new_stream();
    EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    cudaMemsetAsync(filled.data(), 'n', filled.size(), stream);
    meanwhile(stream);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    const bool ran = cudaStreamEndCapture(stream, &graph) == cudaSuccess &&
                     cudaGraphInstantiate(&runnable, graph, 0) == cudaSuccess &&
                     cudaGraphLaunch(runnable, stream) == cudaSuccess &&
                     cudaStreamSynchronize(stream) == cudaSuccess;
    (void)cudaGetLastError();
    return ran && download(filled) == "nnn";
  }

  Scratch scratch_;
  const Bytes stored_ = random_bytes(32 * mib);
  const std::string file_ = scratch_.file(stored_);
};

// This test must come first, while the process has no context yet.
TEST_F(CudaProgram, ThatOnlyReadsIntoHostMemoryGetsNoContext) {
  Bytes bytes(stored_.size(), 0);
  std::thread([&] { read_async({}, {bytes.data(), bytes.size()}, Storage(file_)).wait(); }).join();
  (void)detail::runtime_of(Backend::cuda).current_device();
  EXPECT_FALSE(has_context());
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  EXPECT_TRUE(has_context()) << "the control";
}

TEST_F(CudaProgram, FindsAThreadAsItWasAfterAVisitToADevice) {
  const Buffer memory = buffer_with(Space::cuda, "kept");
  std::thread([&] {
    detail::Runtime& runtime = detail::runtime_of(Backend::cuda);
    runtime.visit_device(0);
    EXPECT_NE(runtime.context_identity(), 0);
    EXPECT_EQ(download(memory), "kept");
    runtime.end_visit(0, 0);
    CUcontext context = nullptr;
    driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&context);
    EXPECT_EQ(context, nullptr);
  }).join();
  EXPECT_EQ(download(memory), "kept");
}

TEST_F(CudaProgram, KeepsItsGraphCaptureWhileTransfersRunInTheBackground) {
  const Stream other = Stream::cuda(new_stream());
  EXPECT_FALSE(captures_beside([&](cudaStream_t) {
    std::thread([&] { cudaStreamSynchronize(static_cast<cudaStream_t>(other.handle)); }).join();
  })) << "the control: a bare wait on another thread";
  for (const IoConfig& config : read_configs(Backend::cuda)) {
    const Storage storage(config.emulated ? "emulated:" + file_ : file_, Mode::update);
    if (storage.why_unavailable(config.path, config.space)) continue;
    const Buffer memory = buffer_with(config.space, Bytes(stored_.size(), 'g'));
    const Options options{.path = config.path, .page_cache = config.page_cache};
    // Forces Sluice to create streams and staging memory during the capture.
    release_idle_resources();
    EXPECT_TRUE(captures_beside([&](cudaStream_t) {
      EXPECT_NO_THROW(read_async(other, memory, storage, 0, options).wait());
      std::thread([&] { EXPECT_NO_THROW(read(Stream{}, memory, storage, 0, options)); }).join();
      if (config.path == Path::mapped) return;
      EXPECT_NO_THROW(write_async(other, storage, memory.span(0, mib), 0, options).wait());
    })) << config;
    EXPECT_TRUE(same_bytes(download(memory), stored_)) << config;
  }
}

TEST_F(CudaProgram, KeepsItsCaptureWhenItNamesTheCapturedStream) {
  const Buffer memory(Space::cuda, mib);
  const Storage storage(file_);
  EXPECT_TRUE(captures_beside([&](cudaStream_t stream) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "being captured",
                           [&] { (void)read_async(Stream::cuda(stream), memory, storage); }));
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "being captured",
                           [&] { read(Stream::cuda(stream), memory, storage); }));
  }));
}

TEST_F(CudaProgram, FindsNoLogOfCufileInItsFolder) {
  if (const auto reason = Storage(file_).why_unavailable(Path::cufile, Space::cuda))
    GTEST_SKIP() << *reason;
  EXPECT_FALSE(std::filesystem::exists("cufile.log"));
}

TEST_F(CudaProgram, ReadsAtTheLimitsOfTheProcessOrIsToldOfThem) {
  const Storage storage(file_);
  for (const Space space : {Space::cuda, Space::cuda_pinned, Space::cuda_managed}) {
    for (const bool lacks_threads : {true, false}) {
      const Buffer memory = buffer_with(space, Bytes(stored_.size(), 'g'));
      release_idle_resources();
      try {
        std::optional<NoMoreThreads> no_threads;
        std::optional<NoMoreDescriptors> no_descriptors;
        if (lacks_threads) no_threads.emplace();
        if (!lacks_threads) no_descriptors.emplace();
        read_async({}, memory, storage).wait();
      } catch (const Error& error) {
        EXPECT_FALSE(lacks_threads) << error.what();
        EXPECT_NE(std::string_view(error.what()).find("ulimit -n"), std::string_view::npos)
            << error.what();
        continue;
      }
      EXPECT_TRUE(same_bytes(download(memory), stored_)) << to_string(space);
    }
  }
}

/// Each test runs in a new process, since cuFile crashes at exit after a device reset.
class CudaReset : public CudaProgram {
 protected:
  static void expect_in_new_process(const std::function<void()>& body) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(body(), testing::ExitedWithCode(0), "");
  }

  [[nodiscard]] bool reads_by(Path path, const Storage& storage) const {
    const Buffer memory = buffer_with(Space::cuda, Bytes(stored_.size(), 'g'));
    read(memory, storage, 0, {path});
    return download(memory) == stored_;
  }

  /// The test's process exits without running destructors.
  void clear_up() const { std::filesystem::remove_all(scratch_.directory()); }
};

TEST_F(CudaReset, MayComeBetweenRequests) {
  expect_in_new_process([&] {
    const Storage storage(file_);
    const Registration held(storage, Space::cuda);
    bool is_right = true;
    for (int turn = 0; turn < 3; ++turn) {
      for (const Path path : {Path::staged, Path::mapped, Path::automatic})
        is_right &= reads_by(path, storage);
      is_right &= cudaDeviceReset() == cudaSuccess;
    }
    clear_up();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the exit handlers are a part of the test
    std::exit(is_right ? 0 : 1);
  });
}

TEST_F(CudaReset, MakesCufileUnavailable) {
  const Storage storage(file_);
  if (const auto reason = storage.why_unavailable(Path::cufile, Space::cuda))
    GTEST_SKIP() << *reason;
  expect_in_new_process([&] {
    const bool is_right = reads_by(Path::cufile, storage) && cudaDeviceReset() == cudaSuccess &&
                          fails_with(ErrorKind::unavailable, "reset",
                                     [&] { (void)reads_by(Path::cufile, storage); }) &&
                          storage.why_unavailable(Path::cufile, Space::cuda).has_value();
    clear_up();
    std::_Exit(is_right ? 0 : 1);
  });
}

}  // namespace
}  // namespace sluice::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return sluice::test::verdict(RUN_ALL_TESTS());
}
