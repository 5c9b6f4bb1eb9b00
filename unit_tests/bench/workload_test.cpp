#include <sluice/transfer.hpp>

#include "support/files.hpp"
#include "workload/checked_calls.hpp"
#include "workload/cpu_claims.hpp"

namespace sluice::test {
namespace {

TEST(CheckedCalls, AllowARacingReadEitherBytesAndNoOthers) {
  using Kind = bench::Call::Kind;
  const bench::Workload workload{
      {{.kind = Kind::read, .ranges = {0, 1}}, {.kind = Kind::write, .ranges = {1, 1}}},
      {{100, 3000}, {2000, 5000}}};
  const auto run = [&](const std::vector<int>& order, std::uint64_t read_from = 100) {
    const Scratch scratch;
    const Storage storage(scratch.file(random_bytes(10'000)), Mode::update);
    bench::CheckedCalls calls(workload, workload.calls);
    const Buffer memory(Space::host, calls.memory_bytes());
    bench::Inspector inspector(Space::host);
    calls.prepare(memory, storage, inspector, 1);
    for (const int call : order) {
      const Segment part = calls.segments_of(call).front();
      call == 0 ? read(part.memory, storage, read_from) : write(storage, part.memory, part.offset);
    }
    calls.check(storage, inspector);
  };
  EXPECT_NO_THROW(run({0, 1}));
  EXPECT_NO_THROW(run({1, 0}));
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "was never there", [&] { run({1}); }));
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "was never there", [&] { run({0, 1}, 101); }));
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "not what was written", [&] { run({0}); }));
}

TEST(CpuClaims, MoveAThreadOffATakenCpuAndLeaveItUnbound) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  if (CPU_COUNT(&before) < 2) GTEST_SKIP() << "there is only one CPU";
  // Linux may migrate the thread back at any moment, so a single try proves nothing.
  constexpr int tries = 40;
  int moves = 0;
  bench::CpuClaims claims;
  for (int tried = 0; tried < tries; ++tried) {
    claims.clear();
    claims.claim_one();
    const int first = sched_getcpu();
    claims.claim_one();
    moves += sched_getcpu() != first ? 1 : 0;
  }
  EXPECT_GT(moves, tries / 2);
  cpu_set_t after;
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

}  // namespace
}  // namespace sluice::test
