#pragma once

#include <chrono>
#include <cstring>
#include <memory>

#include "drive/nvme_drive.hpp"
#include "nvme/software/software_controller.hpp"
#include "storage/storage_state.hpp"
#include "support/faulty_controller.hpp"
#include "support/spaces.hpp"

namespace sluice::test {

inline constexpr std::size_t page = 4096;

namespace nvme = detail::nvme;

class MemoryMedium : public nvme::Medium {
 public:
  explicit MemoryMedium(Bytes initial) : bytes(std::move(initial)) {}

  [[nodiscard]] std::uint64_t size() const override { return bytes.size(); }
  int read(std::byte* to, std::size_t size, std::uint64_t offset) override {
    std::memcpy(to, &bytes.at(offset), size);
    return 0;
  }
  int write(const std::byte* from, std::size_t size, std::uint64_t offset) override {
    std::memcpy(&bytes.at(offset), from, size);
    return 0;
  }
  int flush() override {
    ++flushes;
    return 0;
  }

  Bytes bytes;
  int flushes = 0;
};

/// Runs the driver and the paths on a software controller that the test can also access directly.
template <class Software = nvme::SoftwareController>
class Rig {
 public:
  /// If `settings` has no namespaces, the controller gets one namespace of `size` random bytes.
  explicit Rig(nvme::SoftwareSettings settings = {}, std::size_t size = mib,
               Fault fault = Fault::none, nvme::Duration timeout = std::chrono::seconds(30))
      : medium(std::make_shared<MemoryMedium>(random_bytes(size))) {
    if (settings.namespaces.empty()) settings.namespaces = {{medium}};
    auto transport = std::make_unique<Software>(std::move(settings));
    software = transport.get();
    if constexpr (std::is_same_v<Software, FaultyController>) software->inject(fault);
    controller = std::make_shared<nvme::Controller>("rig", std::move(transport), timeout);
    open(std::nullopt);
  }

  void open(std::optional<std::uint32_t> namespace_id) {
    state =
        detail::storage_of({std::make_shared<detail::NvmeDrive>("rig", controller, namespace_id)},
                           Mode::update)
            .state();
  }

  Receipt move(Direction direction, Span memory, std::uint64_t offset,
               const Options& options = {Path::direct}) {
    return direction == Direction::read
               ? sluice::read({}, memory, Storage(state), offset, options)
               : sluice::write({}, Storage(state), memory, offset, options);
  }

  Bytes read(std::size_t size, std::uint64_t offset = 0, const Options& options = {Path::direct}) {
    const Buffer buffer(Space::host, size);
    move(Direction::read, buffer, offset, options);
    return download(buffer);
  }

  std::shared_ptr<MemoryMedium> medium;
  Software* software;
  std::shared_ptr<nvme::Controller> controller;
  std::shared_ptr<detail::StorageState> state;
};

using FaultyRig = Rig<FaultyController>;

}  // namespace sluice::test
