#include <unistd.h>

#include <cstdlib>

#include <sluice/storage.hpp>
#include <sluice/transfer.hpp>

#include "support/files.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe)
namespace sluice::test {
namespace {

/// Traces one write, and then writes to a target that has the trace's name.
[[noreturn]] void write_to_own_trace(const std::string& trace) {
  const ConstSpan data("data", 4, Space::host);
  write(Storage(trace + ".other", Mode::create), data);
  write(Storage(trace, Mode::create), data, 4);
  _exit(0);
}

TEST(Trace, MovesAsideForATargetThatTheProgramCreates) {
  // The variable is read at program start, and this death test style restarts the program.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  std::optional<Scratch> scratch;
  if (!testing::internal::InDeathTestChild())
    setenv("SLUICE_TRACE", scratch.emplace().path("t.json").c_str(), 1);
  const std::string trace = std::getenv("SLUICE_TRACE");
  EXPECT_EXIT(write_to_own_trace(trace), testing::ExitedWithCode(0), "the trace is now");
  unsetenv("SLUICE_TRACE");
  EXPECT_EQ(contents_of(trace), Bytes(4, 0) + "data");
  std::filesystem::remove(trace);
  std::filesystem::remove(trace + ".other");
  ASSERT_EQ(entries_in(scratch->directory()), 1);
  const Bytes moved =
      contents_of(std::filesystem::directory_iterator(scratch->directory())->path());
  EXPECT_NE(moved.find(R"("ranges":"0+4")"), Bytes::npos);
  EXPECT_TRUE(moved.ends_with("}\n]\n"));
}

}  // namespace
}  // namespace sluice::test
// NOLINTEND(concurrency-mt-unsafe)
