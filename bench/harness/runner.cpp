// Google Benchmark chooses the iteration counts and orders the repetitions. The measurements stay
// here: its own statistics break when only some repetitions fail, and lose labels that differ.

#include "harness/runner.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <span>

#include <sluice/error.hpp>

#include "base/sizes.hpp"
#include "harness/interrupt.hpp"
#include "harness/page_cache.hpp"
#include "harness/progress.hpp"
#include "harness/statistics.hpp"

namespace sluice::bench {
namespace {

double process_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

/// Adds one checked pass to `sum`, and returns its timed seconds.
double run_pass(Trial& trial, std::uint64_t requests, std::uint64_t size, Measurement& sum) {
  trial.prepare(requests);
  const std::uint64_t read_before = storage_read_bytes();
  const double cpu_before = process_cpu_seconds();
  const auto start = std::chrono::steady_clock::now();
  const Receipt receipt = trial.run(requests);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  sum.cpu_seconds += process_cpu_seconds() - cpu_before;
  const Pass pass{requests, requests * trial.bytes_per_request(size),
                  storage_read_bytes() - read_before, receipt};
  trial.check(pass);
  sum.receipt += receipt;
  sum.requests += requests;
  sum.seconds += elapsed.count();
  sum.figures["storage_read_bytes"] += static_cast<double>(pass.storage_read_bytes);
  return elapsed.count();
}

void add_figures(const RowName& name, Trial& trial, Measurement& sum) {
  const auto bytes =
      static_cast<double>(sum.requests * trial.bytes_per_request(name.number("size")));
  sum.figures.merge(trial.take_figures());
  sum.figures["bytes_per_second"] = bytes / sum.seconds;
  sum.figures["iops"] = static_cast<double>(sum.requests) / sum.seconds;
  sum.figures["cpu_cores"] = sum.cpu_seconds / sum.seconds;
  sum.figures["bounced_fraction"] =
      bytes == 0 ? 0 : static_cast<double>(sum.receipt.bounced_bytes()) / bytes;
  sum.figures["uncached_fraction"] =
      bytes == 0 ? 0 : static_cast<double>(sum.receipt.uncached_bytes()) / bytes;
}

/// One row's history. Google Benchmark reports only some of its calls: the others were estimates.
struct Record {
  const Row* row;
  std::vector<Measurement> calls{};
  /// Once set, the row's remaining calls do nothing.
  std::optional<Error> ended{};
  std::string route_without_bytes = row->route_without_bytes;
};

class Driver : public benchmark::BenchmarkReporter {
 public:
  Driver(std::size_t row_count, const Schedule& schedule)
      : row_count_(row_count), schedule_(schedule) {}

  void run_group(std::span<const Row> rows) {
    records_.clear();
    for (const Row& row : rows) records_.push_back({&row});
    for (Record& record : records_) {
      benchmark::RegisterBenchmark(
          record.row->name.text().c_str(),
          [this, &record](benchmark::State& state) { call(record, state); })
          ->UseManualTime()
          ->MinTime(schedule_.duration)
          ->MinWarmUpTime(schedule_.warm_up)
          ->Repetitions(static_cast<int>(schedule_.repetitions))
          ->ReportAggregatesOnly(false);
    }
    benchmark::RunSpecifiedBenchmarks(this, ".");
    benchmark::ClearRegisteredBenchmarks();
    end_trial();
  }

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    if (runs.empty() || runs.front().run_type != Run::RT_Iteration) return;
    const Record& record = records_.at(static_cast<std::size_t>(runs.front().family_index));
    Result result{record.row->name, {}, record.route_without_bytes};
    for (const Run& run : runs) {
      if (!run.report_label.empty()) {
        result.repetitions.push_back(record.calls.at(std::stoul(run.report_label)));
      }
    }
    file(record, std::move(result));
  }

  Results take_results() { return std::move(results_); }

 private:
  void call(Record& record, benchmark::State& state) {
    try {
      if (!record.ended) return measure_call(record, state);
    } catch (const Interrupted&) {
      // Not the row's fault, and not a measurement either.
    } catch (const Error& error) {
      record.ended = error;
    } catch (const std::exception& error) {
      record.ended = Error(ErrorKind::io, error.what());
    }
    end_trial();
    // A full duration at once stops the search for an iteration count.
    state.SetIterationTime(std::max(schedule_.duration, schedule_.warm_up));
    while (state.KeepRunningBatch(state.max_iterations)) {
    }
  }

  void measure_call(Record& record, benchmark::State& state) {
    throw_if_interrupted();
    if (running_ != &record) {
      end_trial();
      trial_ = record.row->start();
      running_ = &record;
    }
    Measurement sum;
    const auto wanted = static_cast<std::uint64_t>(state.max_iterations);
    for (;;) {
      const std::uint64_t granule = trial_->request_granule();
      const auto requests =
          std::min(detail::round_down(trial_->most_requests_per_pass(), granule),
                   detail::round_up(wanted - std::min(wanted, sum.requests), granule));
      const auto batch =
          static_cast<benchmark::IterationCount>(std::max<std::uint64_t>(requests, 1));
      if (!state.KeepRunningBatch(batch)) break;
      throw_if_interrupted();
      state.SetIterationTime(run_pass(*trial_, requests, record.row->name.number("size"), sum));
    }
    add_figures(record.row->name, *trial_, sum);
    if (const auto route = trial_->checked_route()) record.route_without_bytes = to_string(*route);
    state.SetLabel(std::to_string(record.calls.size()));
    record.calls.push_back(std::move(sum));
  }

  void end_trial() {
    trial_.reset();
    running_ = nullptr;
  }

  void file(const Record& record, Result result) {
    const std::string line =
        fmt::format("[{}/{}] {}", ++rows_done_, row_count_, result.name.text());
    if (record.ended && record.ended->kind() == ErrorKind::unavailable) {
      say("{}  unavailable", line);
      results_.unavailable.push_back({result.name, record.ended->what()});
      return;
    }
    if (record.ended) {
      say("{}  FAILED: {}", line, record.ended->what());
      result.repetitions.emplace_back().error = record.ended->what();
    } else if (result.repetitions.empty()) {
      return;
    } else {
      say("{}  {:.2f} GB/s, {:.0f} requests/s", line,
          median(result.values("bytes_per_second")) / 1e9, median(result.values("iops")));
    }
    results_.rows.push_back(std::move(result));
  }

  std::size_t row_count_;
  std::size_t rows_done_ = 0;
  Schedule schedule_;
  std::vector<Record> records_;
  const Record* running_ = nullptr;
  std::unique_ptr<Trial> trial_;
  Results results_;
};

/// Interleaving has no setter, only a flag. The others override BENCHMARK_* in the environment.
void configure_google_benchmark(const Schedule& schedule) {
  static std::string program = "sluice";
  std::vector<std::string> flags{
      fmt::format("--benchmark_enable_random_interleaving={}", schedule.interleave),
      "--benchmark_list_tests=false", "--benchmark_out="};
  std::vector<char*> arguments{program.data()};
  for (std::string& flag : flags) arguments.push_back(flag.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
}

}  // namespace

Results measure(std::vector<Row> rows, const Schedule& schedule) {
  configure_google_benchmark(schedule);
  std::stable_sort(rows.begin(), rows.end(),
                   [](const Row& left, const Row& right) { return left.group < right.group; });
  Driver driver(rows.size(), schedule);
  for (auto first = rows.begin(); first != rows.end() && !is_interrupted();) {
    const auto last =
        std::find_if(first, rows.end(), [&](const Row& row) { return row.group != first->group; });
    driver.run_group({first, last});
    first = last;
  }
  Results results = driver.take_results();

  // Interleaved rows finish in any order.
  std::map<std::string, std::size_t> planned;
  for (const Row& row : rows) planned.emplace(row.name.text(), planned.size());
  std::sort(results.rows.begin(), results.rows.end(), [&](const Result& left, const Result& right) {
    return planned.at(left.name.text()) < planned.at(right.name.text());
  });
  return results;
}

}  // namespace sluice::bench
