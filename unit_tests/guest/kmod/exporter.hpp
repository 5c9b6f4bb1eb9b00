#pragma once

#include <cstddef>
#include <string>

#include "base/descriptor.hpp"
#include "guest/exporter/test_exporter.h"

// The user-space interface of the test exporter.
namespace sluice::test {

[[nodiscard]] detail::Descriptor export_dma_buf(exporter_request request);
/// Returns all of the exporter's memory, as the CPU sees it in `mode`.
[[nodiscard]] std::byte* exporter_memory(exporter_mode mode);
/// Reads one of the exporter module's parameters.
[[nodiscard]] int exporter_count(const std::string& name);

}  // namespace sluice::test
