#pragma once

#include <gtest/gtest.h>

namespace sluice::test {

/// The exit code that ctest shows as skipped.
inline constexpr int skipped = 77;

/// Returns the exit code: `skipped` if every test was skipped, and 1 if the filter matched no test.
inline int verdict(int status) {
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  if (status != 0 || GTEST_FLAG_GET(list_tests)) return status;
  if (tests.test_to_run_count() == 0) return 1;
  return tests.skipped_test_count() == tests.test_to_run_count() ? skipped : 0;
}

}  // namespace sluice::test
