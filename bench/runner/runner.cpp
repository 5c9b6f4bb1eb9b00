// Google Benchmark chooses the iteration counts and orders the repetitions, but the measurements
// are kept here. Its own statistics break when only some repetitions fail, and it drops labels that
// differ between repetitions.

#include "runner/runner.hpp"

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>
#include <span>

#include <sluice/error.hpp>

#include "base/fail.hpp"
#include "base/sizes.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "harness/statistics.hpp"
#include "runner/other_load.hpp"
#include "runner/passes.hpp"

namespace sluice::bench {
namespace {

/// The measurements of one row. Google Benchmark reports only some of its calls. The other calls
/// served to find the iteration count.
struct Record {
  const Row* row;
  std::vector<Measurement> calls{};
  /// The error that ended the row. Once it is set, the row's remaining calls do nothing.
  std::optional<Error> ended{};
  /// The repetitions of `result` are the calls that Google Benchmark reported.
  Result result{row->name, {}, row->route_without_bytes};
  bool is_reported = false;
  std::chrono::duration<double> time_refining{};
  /// The requests of the last complete call.
  std::uint64_t requests = 0;
};

/// Fewer repetitions could agree by chance.
constexpr std::size_t fewest_for_precision = 10;
constexpr std::size_t most_for_precision = 10'000;

class Driver : public benchmark::BenchmarkReporter {
 public:
  Driver(Passes& passes, std::size_t row_count, const Schedule& schedule)
      : passes_(passes), row_count_(row_count), schedule_(schedule) {}

  [[nodiscard]] bool must_stop() const { return is_interrupted() || has_failed_rank_; }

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
    if (schedule_.precision) refine();
    end_trial();
  }

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    if (runs.empty() || runs.front().run_type != Run::RT_Iteration) return;
    Record& record = records_.at(static_cast<std::size_t>(runs.front().family_index));
    for (const Run& run : runs) {
      if (!run.report_label.empty())
        record.result.repetitions.push_back(record.calls.at(std::stoul(run.report_label)));
    }
    record.is_reported = true;
    if (!schedule_.precision) store_result(record);
  }

  [[nodiscard]] const Results& results() const { return results_; }

 private:
  /// Runs `work` and records its error. Returns false if the row has ended, or if the run must
  /// stop.
  template <class Work>
  bool attempt(Record& record, const Work& work) {
    try {
      if (!record.ended && !must_stop()) {
        if (running_ != &record) start_trial(record);
        // Another program may have evicted or loaded pages just once, so try again.
        if (detail::unavailable_reason(work)) {
          start_trial(record);
          work();
        }
        return true;
      }
    } catch (const Interrupted&) {
      // An interrupt neither fails the row nor counts as a measurement.
    } catch (const Error& error) {
      record.ended = error;
    } catch (const std::exception& error) {
      record.ended = Error(ErrorKind::io, error.what());
    }
    has_failed_rank_ |= Ranks::of_this_process().count() > 1 && record.ended &&
                        record.ended->kind() != ErrorKind::unavailable;
    end_trial();
    return false;
  }

  void call(Record& record, benchmark::State& state) {
    if (!attempt(record, [&] { measure_call(record, state); })) {
      // Report a full duration, which stops Google Benchmark's search for an iteration count.
      state.SetIterationTime(std::max(schedule_.duration, schedule_.warm_up));
    }
    // Google Benchmark aborts unless all repetitions have one count, even those that ended early.
    const auto count = static_cast<benchmark::IterationCount>(record.requests);
    while (state.KeepRunningBatch(std::max(count, state.max_iterations))) {
    }
  }

  /// Runs `requests`, a multiple of the granule, and returns the seconds that were timed.
  double run_passes(std::uint64_t requests) {
    const std::uint64_t most = detail::round_down(shape_.most_requests, shape_.granule);
    double seconds = 0;
    for (std::uint64_t done = 0; done < requests; done += most)
      seconds += passes_.run(std::min(most, requests - done));
    return seconds;
  }

  void measure_call(Record& record, benchmark::State& state) {
    const auto wanted = static_cast<std::uint64_t>(state.max_iterations);
    const std::uint64_t requests = detail::round_up(wanted, shape_.granule);
    state.SetIterationTime(run_passes(requests));
    Measurement measurement = passes_.take_measurement();
    if (const auto route = passes_.checked_route())
      record.result.route_without_bytes = to_string(*route);
    state.SetLabel(std::to_string(record.calls.size()));
    record.calls.push_back(std::move(measurement));
    record.requests = requests;
  }

  [[nodiscard]] bool needs_more(const Record& record) const {
    const std::size_t count = record.result.repetitions.size();
    if (record.ended || count == 0 || count >= most_for_precision ||
        record.time_refining.count() >= schedule_.precision_limit)
      return false;
    return count < fewest_for_precision || record.result.noise_percent() > schedule_.precision;
  }

  /// Runs the extra repetitions for `--precision`. Google Benchmark cannot, since it fixes their
  /// number before it starts.
  void refine() {
    std::vector<Record*> open;
    for (Record& record : records_) {
      if (record.is_reported) open.push_back(&record);
    }
    for (std::mt19937 random; !open.empty();) {
      const auto ended = std::partition(open.begin(), open.end(), [this](const Record* record) {
        return !must_stop() && needs_more(*record);
      });
      for (auto record = ended; record != open.end(); ++record) store_result(**record);
      open.erase(ended, open.end());
      std::ranges::shuffle(open, random);
      for (Record* record : open) {
        const auto start = std::chrono::steady_clock::now();
        // Restart the trial even if only one row remains. That row would otherwise run warmer than
        // in its earlier repetitions.
        end_trial();
        attempt(*record, [&] {
          run_passes(record->requests);
          record->result.repetitions.push_back(passes_.take_measurement());
        });
        record->time_refining += std::chrono::steady_clock::now() - start;
      }
    }
  }

  void start_trial(Record& record) {
    end_trial();
    running_ = &record;
    shape_ = passes_.start(*record.row);
  }

  void end_trial() {
    if (std::exchange(running_, nullptr) != nullptr) passes_.end_trial();
  }

  void store_result(Record& record) {
    Result& result = record.result;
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
      if (record.ended->kind() == ErrorKind::wrong_bytes && schedule_.on_failed_check)
        schedule_.on_failed_check();
    } else if (result.repetitions.empty()) {
      return;
    } else {
      say("{}  {:.4g} GB/s, {:.0f} requests/s", line,
          median(result.values("bytes_per_second")) / 1e9, median(result.values("iops")));
    }
    results_.rows.push_back(std::move(result));
  }

  Passes& passes_;
  std::size_t row_count_;
  std::size_t rows_done_ = 0;
  const Schedule& schedule_;
  std::vector<Record> records_;
  const Record* running_ = nullptr;
  Passes::Shape shape_;
  bool has_failed_rank_ = false;
  Results results_;
};

/// Google Benchmark has no setter for interleaving, only a command-line flag.
void configure_google_benchmark(const Schedule& schedule) {
  static std::string program = "sluice";
  std::string flag = fmt::format("--benchmark_enable_random_interleaving={}", schedule.interleave);
  std::array arguments{program.data(), flag.data()};
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
}

}  // namespace

void read_cpu_facts() {
  // Google Benchmark needs two free descriptors and gives no reason if it lacks them, so test for
  // them first.
  std::array<int, 2> spare{};
  if (pipe(spare.data()) != 0) detail::fail_system(ErrorKind::io, errno, "cannot examine the CPUs");
  for (const int descriptor : spare) close(descriptor);
  benchmark::CPUInfo::Get();
}

Results measure(std::vector<Row> rows, const Schedule& schedule) {
  std::stable_sort(rows.begin(), rows.end(),
                   [](const Row& left, const Row& right) { return left.group < right.group; });
  Ranks& ranks = Ranks::of_this_process();
  Passes passes(ranks, rows, schedule.required_route);
  // Rank 0 alone decides the iteration counts and the order.
  if (!ranks.leads()) passes.follow();
  configure_google_benchmark(schedule);
  const OtherLoad load;
  Driver driver(passes, rows.size(), schedule);
  for (auto first = rows.begin(); first != rows.end() && !driver.must_stop();) {
    const auto last =
        std::find_if(first, rows.end(), [&](const Row& row) { return row.group != first->group; });
    driver.run_group({first, last});
    if (schedule.on_progress) schedule.on_progress(driver.results());
    first = last;
  }
  Results results = driver.results();
  results.was_cut_short = driver.must_stop();
  // Other ranks would count as other programs.
  if (const auto disturbance = load.disturbance(); disturbance && ranks.count() == 1)
    results.disturbances.push_back(*disturbance);

  // Interleaved rows finish in any order.
  std::map<std::string, std::size_t> planned;
  for (const Row& row : rows) planned.emplace(row.name.text(), planned.size());
  std::sort(results.rows.begin(), results.rows.end(), [&](const Result& left, const Result& right) {
    return planned.at(left.name.text()) < planned.at(right.name.text());
  });
  return results;
}

}  // namespace sluice::bench
