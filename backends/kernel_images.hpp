#pragma once

#include <string_view>

namespace sluice::detail {

/// The kernels of core/src/kernels, compiled for one kind of GPU. The build embeds these.
struct KernelImage {
  std::string_view architecture;
  const void* bytes;
};

/// Returns null if this build has no image for the architecture.
[[nodiscard]] const KernelImage* kernel_image_for(std::string_view architecture);

}  // namespace sluice::detail
