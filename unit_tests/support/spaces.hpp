#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include <sluice/core.hpp>

#include "base/sizes.hpp"
#include "support/files.hpp"

// Helpers that run one test body on every space, and on every path that serves the space.
namespace sluice::test {

using detail::gib;
using detail::kib;
using detail::mib;

/// A small piece size, so that even a small request is split into several pieces.
inline constexpr std::size_t piece = 64 * kib;

void upload(Span memory, const Bytes& bytes);
[[nodiscard]] Bytes download(ConstSpan memory);
[[nodiscard]] Buffer buffer_with(Space space, const Bytes& bytes);

struct IoConfig {
  Space space;
  Path path = Path::automatic;
  PageCache page_cache = PageCache::automatic;
  /// If true, the file is accessed through the software controller.
  bool emulated = false;
};

std::ostream& operator<<(std::ostream& stream, const IoConfig& config);

[[nodiscard]] std::vector<IoConfig> spaces_of(Backend backend);
[[nodiscard]] std::vector<IoConfig> read_configs(Backend backend);
[[nodiscard]] std::vector<IoConfig> write_configs(Backend backend);

/// Skips the test, with the reason, if the machine lacks the space or the path.
class IoConfigTest : public testing::TestWithParam<IoConfig> {
 protected:
  void SetUp() override;
  [[nodiscard]] static Space space() { return GetParam().space; }
  [[nodiscard]] static Path path() { return GetParam().path; }
  [[nodiscard]] static Options options(std::size_t piece = 0, unsigned threads = 0,
                                       unsigned depth = 0) {
    return {path(), threads, depth, piece, GetParam().page_cache};
  }

  [[nodiscard]] static bool emulated() { return GetParam().emulated; }
  [[nodiscard]] static Storage open(const std::string& file, Mode mode = Mode::read) {
    return Storage(emulated() ? "emulated:" + file : file, mode);
  }
  /// The file that `scratch_.file` writes by default.
  [[nodiscard]] std::string data_file() const { return scratch_.path("data"); }

  Scratch scratch_;
};

}  // namespace sluice::test

/// Prefixes each backend's tests with the backend's name, by which ctest selects and labels them.
#define SLUICE_ON_EVERY_BACKEND(suite, configs)                                            \
  INSTANTIATE_TEST_SUITE_P(host, suite, testing::ValuesIn(configs(sluice::Backend::host)), \
                           testing::PrintToStringParamName());                             \
  INSTANTIATE_TEST_SUITE_P(cuda, suite, testing::ValuesIn(configs(sluice::Backend::cuda)), \
                           testing::PrintToStringParamName());                             \
  INSTANTIATE_TEST_SUITE_P(hip, suite, testing::ValuesIn(configs(sluice::Backend::hip)),   \
                           testing::PrintToStringParamName())
