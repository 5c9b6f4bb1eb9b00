#pragma once

#include <optional>

#include "codecs/deflate_stages.hpp"
#include "codecs/stages.hpp"
#include "memory/device.hpp"

namespace sluice::detail {

/// The kernels of one device. The device is current for every call.
class DeviceStages {
 public:
  /// Of one `StridedCopy`, since its kernel counts steps in 32 bits.
  static constexpr std::uint64_t largest_copy = 1 * gib;

  /// Loads them at the first call, which may wait for the device, and checks them against the
  /// host's stages. Nothing if this build has none for the device, if they are wrong, or if the
  /// device has no room for them now.
  [[nodiscard]] static std::optional<DeviceStages> of(Device device);
  /// The same for a thread that must not wait.
  [[nodiscard]] static std::optional<DeviceStages> if_loaded(Device device);

  DeviceStages(Runtime& runtime, const LoadedKernels& kernels)
      : runtime_(&runtime), kernels_(kernels) {}

  /// All of its memory is within the kernels' reach. `work` need not outlast the call.
  void launch(const StageWork& work, StreamHandle stream) const;
  /// One of the three kernels of compression.
  void launch(Kernel kernel, std::span<const kernels::DeflateChunk> chunks,
              StreamHandle stream) const;

 private:
  void launch_copies(const StageWork& work, StreamHandle stream) const;
  void launch_checksums(const StageWork& work, StreamHandle stream) const;

  Runtime* runtime_;
  LoadedKernels kernels_;
};

}  // namespace sluice::detail
