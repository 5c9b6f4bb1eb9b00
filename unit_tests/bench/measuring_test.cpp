// Runs the benchmark on mock paths whose behaviour is known.

#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/verify.hpp"
#include "harness/result_file.hpp"
#include "harness/size_text.hpp"
#include "harness/statistics.hpp"
#include "harness/table.hpp"
#include "runner/runner.hpp"
#include "suites/read.hpp"
#include "suites/suites.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

using namespace bench;
using Json = nlohmann::json;

constexpr std::size_t request = 256 * kib;

Receipt honest(Span to, const Storage& from, std::uint64_t offset, const Options& options) {
  return read(to, from, offset, options);
}

class Measuring : public IoConfigTest {
 protected:
  Results measure_with(const Reader& reader, const Schedule& schedule = {.duration = 0.002},
                       const Bytes& stored = random_bytes(16 * request)) {
    BenchTarget target(scratch_.file(stored), std::nullopt, request);
    Workspace workspace;
    const Case point{&target, 0, space(), Cache::warm, request, {}, &workspace};
    return measure({{point.name("read"), {}, [&] { return start_read_trial({point}, reader); }}},
                   schedule);
  }

  static Json rows_of(const Results& results) {
    return Json::parse(result_json(results, {}, {}))["benchmarks"];
  }

  static void expect_failed(const Results& results) {
    const Json row = rows_of(results).back();
    EXPECT_EQ(row.at("error_occurred"), true);
    EXPECT_NE(row.at("error_message").get<std::string>().find("first wrong byte"),
              std::string::npos);
    EXPECT_FALSE(row.contains("bytes_per_second") || row.contains("real_time"));
    EXPECT_NE(result_table(results, {}).find("FAILED"), std::string::npos);
  }
};

TEST_P(Measuring, APathThatTakesAKnownTimeGetsTheKnownRate) {
  std::vector<double> taken;
  const auto slow = [&](Span to, const Storage& from, std::uint64_t offset,
                        const Options& options) {
    const auto start = std::chrono::steady_clock::now();
    const Receipt receipt = honest(to, from, offset, options);
    std::this_thread::sleep_until(start + std::chrono::milliseconds(100));
    taken.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return receipt;
  };
  const Json row = rows_of(measure_with(slow)).at(0);
  ASSERT_EQ(row.at("iterations"), 1);
  const double known = request / taken.back();
  EXPECT_LE(row.at("bytes_per_second").get<double>(), known);
  EXPECT_GT(row.at("bytes_per_second").get<double>(), 0.8 * known);
  EXPECT_EQ(row.at("verified"), 1);
}

TEST_P(Measuring, APathThatMovesNothingFailsWhateverTheFileHolds) {
  const auto idle = [](Span, const Storage&, std::uint64_t, const Options&) { return Receipt{}; };
  for (const char value : {'\x00', '\xff', '\xa5'}) {
    expect_failed(measure_with(idle, {.duration = 0.002}, Bytes(request, value)));
  }
}

TEST_P(Measuring, EveryRowOfTheOtherSuitesFailsAPassThatWasNotRun) {
  std::vector<BenchTarget> targets;
  targets.emplace_back(scratch_.file(random_bytes(mib)), std::nullopt, request);
  Sweep sweep;
  sweep.paths = {Path::automatic};
  sweep.spaces = {space()};
  sweep.sizes = {4096};
  sweep.caches = {Cache::warm};
  for (const auto plan_suite : {plan_write, plan_random, plan_latency}) {
    Plan plan(sweep, targets);
    plan_suite(plan);
    EXPECT_FALSE(plan.rows.empty());
    for (const Row& row : plan.rows) {
      const auto trial = row.start();
      trial->prepare(2);
      trial->check({.requests = 2, .bytes = 8192, .receipt = trial->run(2)});
      trial->prepare(2);
      EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "first wrong byte", [&] {
        trial->check({.requests = 2, .bytes = 8192, .receipt = {}});
      })) << row.name.text();
    }
  }
}

TEST_P(Measuring, APathThatSkipsOneRequestFails) {
  int calls = 0;
  expect_failed(measure_with(
      [&](Span to, const Storage& from, std::uint64_t offset, const Options& options) {
        return ++calls == 5 ? Receipt{} : honest(to, from, offset, options);
      },
      {.duration = 10}));
}

TEST_P(Measuring, APathThatFlipsOneBitFails) {
  const Results results =
      measure_with([](Span to, const Storage& from, std::uint64_t offset, const Options& options) {
        const Receipt receipt = honest(to, from, offset, options);
        const Span victim(static_cast<std::byte*>(to.data()) + 12'345, 1, to.space());
        upload(victim, Bytes(1, static_cast<char>(download(victim)[0] ^ 4)));
        return receipt;
      });
  expect_failed(results);
  EXPECT_NE(results.rows.at(0).error()->find("offset 12345:"), std::string::npos);
}

TEST_P(Measuring, AFailureInOneRepetitionKeepsThoseThatFinished) {
  int calls = 0;
  // Each repetition is one request. One warm-up request precedes the repetitions.
  const Results results = measure_with(
      [&](Span to, const Storage& from, std::uint64_t offset, const Options& options) {
        return ++calls == 4 ? Receipt{} : honest(to, from, offset, options);
      },
      {.duration = 1e-9, .repetitions = 5});
  expect_failed(results);
  const Json rows = rows_of(results);
  ASSERT_EQ(rows.size(), 3);
  EXPECT_GT(rows[1].at("bytes_per_second"), 0);
}

TEST_P(Measuring, ACounterThatIsAlwaysZeroHasFiniteStatistics) {
  const Json rows = rows_of(measure_with(honest, {.duration = 0.001, .repetitions = 3}));
  ASSERT_EQ(rows.size(), 7);
  EXPECT_EQ(rows.back().at("aggregate_name"), "cv");
  EXPECT_EQ(rows.back().at("bounced_fraction"), 0.0);
}

TEST_P(Measuring, TheRouteComesFromTheReceiptsAndNotFromThePath) {
  const Json row =
      rows_of(measure_with([](Span to, const Storage& from, std::uint64_t offset, const Options&) {
        return read(to, from, offset, {Path::staged});
      })).at(0);
  EXPECT_EQ(row.at("path"), "auto");
  EXPECT_EQ(row.at("route"), "staged");
  EXPECT_EQ(row.at("label"), "route=staged");
}

TEST_P(Measuring, VerifyNamesTheFirstWrongOffset) {
  const Bytes input = random_bytes(3 * mib);
  Bytes stored = Bytes(100, 'x') + input;
  const auto verify = [&] {
    verify_written(Storage(scratch_.file(stored)), {100, input.size()},
                   Storage(scratch_.file(input, "input")), space(), Path::automatic);
  };
  EXPECT_NO_THROW(verify());
  stored[2'500'000] ^= 1;
  stored[1'200'001] ^= 1;
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "offset 1200001:", verify));
}

SLUICE_ON_EVERY_BACKEND(Measuring, spaces_of);

TEST(Statistics, PercentilesOfFewSamplesAreOrderedAndInRange) {
  for (const std::vector<double>& samples :
       {std::vector{3.0}, {4.0, 2.0}, {5.0, 1.0, 3.0, 2.0, 4.0}}) {
    EXPECT_EQ(median(samples), 3);
    EXPECT_LE(median(samples), percentile(samples, 0.99));
    EXPECT_LE(percentile(samples, 0.99), percentile(samples, 0.999));
    EXPECT_LE(percentile(samples, 0.999), samples.front());
  }
}

TEST(Sizes, AreTakenAsPeopleTypeThem) {
  for (const char* text : {"4096", "4k", "4K", "4KB", "4KiB", "4 kib", " 4096B ", "04096"}) {
    EXPECT_EQ(parse_size("--size", text), 4096) << text;
  }
  EXPECT_EQ(parse_size("--size", "1.5G"), 3 * gib / 2);
  EXPECT_EQ(parse_sweep("--size", "1k:5k"), (std::vector<std::uint64_t>{1024, 2048, 4096, 5120}));
  for (const char* text :
       {"", "-1", "1.5", "4x", "k", "0x10", "1e3", "99999999999999999999", "9000P", "0", "2k:1k"}) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "--size", [&] {
      (void)parse_sweep("--size", text);
    })) << text;
  }
}

}  // namespace
}  // namespace sluice::test
