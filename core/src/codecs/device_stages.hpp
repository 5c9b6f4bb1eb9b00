#pragma once

#include <optional>

#include "codecs/deflate_stages.hpp"
#include "codecs/stages.hpp"
#include "memory/device.hpp"

namespace sluice::detail {

/// The stage kernels of one device. The device must be current for every call.
class DeviceStages {
 public:
  /// The size limit of one `StridedCopy`, whose kernel counts steps in 32 bits.
  static constexpr std::uint64_t largest_copy = 1 * gib;

  /// The device's kernels. The first call loads them, which may wait for the device, and checks
  /// them against the host's stages. Returns nullopt if this build has no kernels for the device,
  /// if their results are wrong, or if the device is out of memory for now.
  [[nodiscard]] static std::optional<DeviceStages> of(Device device);
  /// Like `of`, but never loads or waits. Returns nullopt unless the kernels are already loaded.
  [[nodiscard]] static std::optional<DeviceStages> if_loaded(Device device);

  DeviceStages(Runtime& runtime, const LoadedKernels& kernels)
      : runtime_(&runtime), kernels_(kernels) {}

  /// The kernels must be able to access all memory in `work`. `work` need not outlive the call.
  void launch(const StageWork& work, StreamHandle stream) const;
  /// Launches one of the three compression kernels: deflate, gather or inflate.
  void launch(Kernel kernel, std::span<const kernels::DeflateChunk> chunks,
              StreamHandle stream) const;

 private:
  void launch_copies(const StageWork& work, StreamHandle stream) const;
  void launch_checksums(const StageWork& work, StreamHandle stream) const;

  Runtime* runtime_;
  LoadedKernels kernels_;
};

}  // namespace sluice::detail
