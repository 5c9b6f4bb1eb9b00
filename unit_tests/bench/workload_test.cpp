#include <sluice/transfer.hpp>

#include "support/files.hpp"
#include "workload/checked_calls.hpp"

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

}  // namespace
}  // namespace sluice::test
