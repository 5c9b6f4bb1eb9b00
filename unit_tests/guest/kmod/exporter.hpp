#pragma once

#include <cstddef>
#include <string>

#include "base/descriptor.hpp"
#include "guest/exporter/test_exporter.h"

// The test exporter, as a process sees it.
namespace sluice::test {

[[nodiscard]] detail::Descriptor export_dma_buf(exporter_request request);
/// All of its memory, as the CPU sees it in `mode`.
[[nodiscard]] std::byte* exporter_memory(exporter_mode mode);
/// One of the module's parameters.
[[nodiscard]] int exporter_count(const std::string& name);

}  // namespace sluice::test
