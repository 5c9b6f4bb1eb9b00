#include <gtest/gtest.h>

#include <sluice/core.hpp>

#include "base/fail.hpp"
#include "kernels/kokkos_runtime.hpp"
#include "pipeline/power_iteration.hpp"
#include "support/files.hpp"

namespace sluice::test {
namespace {

using namespace bench;

TEST(Pipeline, GivesTheAnswerOfTheWholeMatrixAndNoticesAWrongEntry) {
  if (const auto reason = why_no_kernels(Space::host)) GTEST_SKIP() << *reason;
  const KokkosRuntime kokkos;
  const Scratch scratch;
  const Storage storage(scratch.path("matrix"), Mode::create);
  const StoredMatrix tiled(1'000'000, 65536);
  const StoredMatrix whole(BlockLayout(tiled.rows()).end, std::size_t{1} << 30);
  ASSERT_EQ(std::pair(whole.rows(), whole.blocks()), std::pair(tiled.rows(), std::size_t{1}));
  const auto solve = [&](const StoredMatrix& matrix) {
    const auto iteration = make_power_iteration(matrix, Space::host, 3);
    iteration->solve(storage, {}, 1);
    return std::pair(iteration->solution(), iteration->digests());
  };
  (void)whole.write_to(storage);
  Solution in_memory;
  if (const auto reason = detail::unavailable_reason([&] { in_memory = solve(whole).first; }))
    GTEST_SKIP() << *reason;
  EXPECT_NEAR(in_memory.eigenvalue, 2.5, 1e-6);
  require_solution(solve_in_memory(tiled), in_memory);
  const std::vector<std::uint64_t> digests = tiled.write_to(storage);
  require_solution(solve(tiled).first, in_memory);

  const double wrong = 0.5;
  write(storage, {&wrong, sizeof wrong, Space::host}, 3 * tiled.tile_bytes());
  const auto corrupted = solve(tiled);
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "when solved in memory",
                         [&] { require_solution(corrupted.first, in_memory); }));
  EXPECT_EQ(corrupted.second[2], digests[2]);
  EXPECT_NE(corrupted.second[3], digests[3]);
}

}  // namespace
}  // namespace sluice::test
