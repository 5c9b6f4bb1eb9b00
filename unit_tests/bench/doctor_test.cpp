// The doctor's checks of a GPU. The checks of topologies are tested through the program, in cli/.

#include <algorithm>

#include <sluice/resources.hpp>

#include "doctor/gather/probes.hpp"
#include "doctor/judge/checks.hpp"
#include "support/files.hpp"
#include "support/simulated_gpu.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

namespace doctor = bench::doctor;
using doctor::Status;

/// Examines the first check with the given name.
testing::AssertionResult finds(const doctor::Examination& seen, const std::string& name,
                               Status status, const std::string& words) {
  for (const doctor::Check& check : doctor::judge(seen)) {
    if (check.name != name) continue;
    const std::string text = check.verdict.detail + " " + check.verdict.fix;
    if (check.verdict.status == status && text.find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << name_of(check.verdict.status) << ": " << text;
  }
  return testing::AssertionFailure() << "there is no check " << name;
}

class ConfigurableGpu : public SimulatedGpu {
 public:
  std::string driver_version = "12.10";
  bool cufile_moves_nothing = false;

  detail::DeviceInfo describe(int /*device*/) override {
    return {"simulated", "ffff:ff:00.0", driver_version, "12.9"};
  }

  std::unique_ptr<File> open(int fd, const std::string& name) override {
    struct Idle : File {
      std::size_t move(Direction /*direction*/, std::byte* /*base*/, std::size_t /*within*/,
                       std::size_t size, std::uint64_t /*offset*/) override {
        return size;
      }
    };
    return cufile_moves_nothing ? std::make_unique<Idle>() : SimulatedGpu::open(fd, name);
  }
};

class SimulatedDoctor : public testing::Test {
 protected:
  void SetUp() override {
    if (SimulatedGpu::get() == nullptr) GTEST_SKIP() << "needs --simulated-gpu";
    set_mock_runtime(Backend::cuda, gpu_);
  }

  void TearDown() override {
    release_idle_resources();
    if (SimulatedGpu::get() != nullptr) set_mock_runtime(Backend::cuda, *SimulatedGpu::get());
  }

  doctor::Examination examine() { return doctor::examine(file_); }

  static std::optional<Route> route(const doctor::Examination& seen, Path path, Space space) {
    for (const doctor::PathTrial& trial : seen.target.paths) {
      if (trial.path == path && trial.space == space) return trial.route;
    }
    return std::nullopt;
  }

  ConfigurableGpu gpu_;
  Scratch scratch_;
  // The file holds zeros, like fresh memory, so only poisoning reveals a read that moved nothing.
  std::string file_ = scratch_.file(Bytes(8192, '\0'));
};

TEST_F(SimulatedDoctor, AHealthyGpuIsOkAndWhatWasNotSeenIsUnknown) {
  const auto seen = examine();
  EXPECT_TRUE(finds(seen, "driver", Status::ok, "up to 12.10"));
  EXPECT_TRUE(finds(seen, "dma-buf", Status::ok, "exported"));
  EXPECT_TRUE(finds(seen, "managed-memory", Status::ok, "while kernels run"));
  EXPECT_TRUE(finds(seen, "array-kernels", Status::ok, "the same results"));
  EXPECT_TRUE(finds(seen, "doorbells", Status::unknown, "not tried"));
  EXPECT_TRUE(finds(seen, "topology", Status::unknown, "ffff:ff:00.0"));
  for (const Space space : {Space::cuda, Space::cuda_pinned, Space::cuda_managed})
    EXPECT_EQ(route(seen, Path::staged, space), Route::staged);
  EXPECT_EQ(route(seen, Path::direct, Space::cuda), std::nullopt);
}

TEST_F(SimulatedDoctor, EachLackOfTheGpuIsAWarning) {
  gpu_.driver_version = "12.4";
  gpu_.exports = false;
  gpu_.concurrent_managed_access = false;
  const auto seen = examine();
  EXPECT_TRUE(finds(seen, "driver", Status::warning, "update the driver"));
  EXPECT_TRUE(finds(seen, "dma-buf", Status::warning, "open kernel modules"));
  EXPECT_TRUE(finds(seen, "managed-memory", Status::warning, "whole device"));
  EXPECT_TRUE(finds(seen, "transfers", Status::ok, "right bytes"));
}

TEST_F(SimulatedDoctor, CufilesModeComesFromItsCounts) {
  EXPECT_TRUE(finds(examine(), "cufile", Status::warning, "nvidia-fs"));
  gpu_.direct_driver = true;
  EXPECT_TRUE(finds(examine(), "cufile", Status::unknown, "did not count"));
  gpu_.counts_per_call = {.direct = 0, .bounced = 1};
  EXPECT_TRUE(finds(examine(), "cufile", Status::warning, "bounced this target"));
  gpu_.counts_per_call = {.direct = 1, .bounced = 0};
  EXPECT_TRUE(finds(examine(), "cufile", Status::ok, "only direct"));
}

TEST_F(SimulatedDoctor, APathThatMovesNothingFailsAndHidesNoOther) {
  gpu_.cufile_moves_nothing = true;
  const auto seen = examine();
  EXPECT_TRUE(finds(seen, "cufile", Status::failed, "never arrived"));
  EXPECT_TRUE(finds(seen, "transfers", Status::failed, "first cufile into cuda"));
  EXPECT_EQ(route(seen, Path::cufile, Space::cuda), std::nullopt);
  EXPECT_EQ(route(seen, Path::staged, Space::cuda_managed), Route::staged);
}

TEST_F(SimulatedDoctor, AnIoErrorFails) {
  const SystemFaults faults([](std::size_t, off_t) { return -EIO; });
  const auto seen = examine();
  EXPECT_TRUE(finds(seen, "transfers", Status::failed, "Input/output error"));
  EXPECT_TRUE(finds(seen, "dma-buf", Status::ok, "exported"));
}

TEST(Doctor, WhatTheKernelWithholdsHasItsCure) {
  doctor::Examination seen;
  seen.host.io_uring = {doctor::Outcome::refused, "forbidden"};
  EXPECT_TRUE(finds(seen, "io_uring", Status::warning, "seccomp"));
  EXPECT_TRUE(finds(seen, "module", Status::unknown, "sysfs"));
  seen.host.has_module = false;
  seen.tree.nodes.emplace_back().is_nvme = true;
  EXPECT_TRUE(finds(seen, "module", Status::warning, "modprobe sluice"));
  seen.host.userspace_drives = {{"0000:01:00.0", "sluice", {}, {}},
                                {"0000:02:00.0", "vfio-pci", {}, {"0000:03:00.0 (nvme)"}}};
  EXPECT_TRUE(finds(seen, "module", Status::warning, "CAP_SYS_RAWIO"));
  EXPECT_TRUE(finds(seen, "vfio", Status::warning, "group with 0000:03:00.0"));
}

TEST(Doctor, ARuntimeThatDoesNotStartMattersOnlyWithItsGpu) {
  doctor::Examination seen;
  seen.runtimes.emplace_back().backend = Backend::hip;
  seen.runtimes[0].start = {doctor::Outcome::refused, "no device"};
  doctor::PciNode& gpu = seen.tree.nodes.emplace_back();
  gpu.role = doctor::Role::gpu;
  gpu.backend = Backend::cuda;
  EXPECT_TRUE(finds(seen, "driver", Status::skipped, "no device"));
  gpu.backend = Backend::hip;
  EXPECT_TRUE(finds(seen, "driver", Status::warning, "/dev/kfd"));
}

TEST(Doctor, AcsIsFoundInConfigurationSpaceOrIsUnknown) {
  std::string config(4096, '\0');
  const auto put_capability = [&](std::size_t at, char id, std::size_t next) {
    config.replace(at, 4, {id, 0, 1, static_cast<char>(next >> 4)});
  };
  put_capability(0x100, 0x01, 0);
  EXPECT_EQ(doctor::acs_control(config, true), "none");
  put_capability(0x100, 0x01, 0x100);
  EXPECT_EQ(doctor::acs_control(config, true), "") << "a list that runs in a circle";
  put_capability(0x100, 0x01, 0x940);
  put_capability(0x940, 0x0d, 0);
  config.replace(0x944, 4, {0x5f, 0, 0x1d, 0});
  EXPECT_EQ(doctor::acs_control(config, true), "001d");
  EXPECT_EQ(doctor::acs_control(config.substr(0, 64), false), "") << "without root";
  EXPECT_EQ(doctor::acs_control(config.substr(0, 256), true), "") << "no extended space";
  EXPECT_EQ(doctor::acs_control(config.substr(0, 256), false), "none") << "plain PCI";
  EXPECT_EQ(doctor::acs_control(std::string(4096, '\xff'), true), "") << "off the bus";
}

}  // namespace
}  // namespace sluice::test
