// The `pipeline` suite: the time to solution of a power iteration whose matrix is streamed from the
// target. A request is one solve. `piece` is the size of a tile, and `depth` is the number of tiles
// in the ring.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <map>
#include <optional>

#include <sluice/registration.hpp>

#include "base/fail.hpp"
#include "harness/progress.hpp"
#include "harness/statistics.hpp"
#include "memory/device.hpp"
#include "pipeline/power_iteration.hpp"
#include "suites/cache_control.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

using detail::mib;

/// The matrix that a target holds now, which consecutive rows share.
struct Problem {
  std::optional<StoredMatrix> matrix;
  std::vector<std::uint64_t> digests;
  Solution solution;

  void put_on(const BenchTarget& target, const StoredMatrix& wanted) {
    if (matrix == wanted) return;
    say("writing a matrix of {} rows, and solving it in memory", wanted.rows());
    matrix.reset();
    digests = wanted.write_to(target.open(Mode::update));
    solution = solve_in_memory(wanted);
    matrix = wanted;
  }
};

struct PipelineCase {
  Case point;
  RegistrationMode registration_mode;
  /// Each tile's product is repeated until computing takes as long as reading.
  bool balanced;
  bool overlaps;
  std::shared_ptr<Problem> problem;

  [[nodiscard]] unsigned tiles() const {
    return !overlaps ? 1 : point.options.depth != 0 ? point.options.depth : default_tiles;
  }
  [[nodiscard]] std::size_t tile_bytes() const {
    return point.options.piece != 0
               ? point.options.piece
               : std::clamp<std::size_t>(std::bit_floor(point.size / 16), mib, 64 * mib);
  }
};

class PipelineTrial : public Trial {
 public:
  explicit PipelineTrial(PipelineCase pipeline)
      : case_(std::move(pipeline)),
        matrix_(case_.point.size, case_.tile_bytes()),
        options_{case_.point.options.path, case_.point.options.threads},
        storage_(case_.point.target->open(Mode::read)),
        cache_(storage_, case_.point.cache),
        runtime_(detail::runtime_of(backend_of(case_.point.space))),
        free_before_(runtime_.free_device_bytes()) {
    if (case_.point.is_managed() && ring_bytes() > 512 * mib)
      detail::fail(ErrorKind::unavailable, "a ring in managed memory may take 512 MiB");
    iteration_ = make_power_iteration(matrix_, case_.point.space, case_.tiles());
    case_.problem->put_on(*case_.point.target, matrix_);
    // Measure the free device memory before the file is pinned. The driver keeps the file's page
    // tables in device memory, and `device_bytes` excludes them.
    (void)iteration_->only_compute(storage_, 1);
    const std::size_t free_unpinned = runtime_.free_device_bytes();
    if (case_.registration_mode == RegistrationMode::held)
      registration_.emplace(storage_, case_.point.space, 0, matrix_.bytes());
    free_before_ -= free_unpinned - runtime_.free_device_bytes();
    (void)seconds_to_read();
    if (case_.balanced) balance();
  }

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override { return 1; }
  [[nodiscard]] std::uint64_t bytes_per_request(std::uint64_t /*size*/) const override {
    return StoredMatrix::iterations * matrix_.bytes();
  }

  void prepare(std::uint64_t /*requests*/) override {
    time_io_and_compute();
    iteration_->poison();
    cache_.begin_pass({0, matrix_.bytes()});
  }

  Receipt run(std::uint64_t /*requests*/) override {
    const auto start = Clock::now();
    const Receipt receipt = iteration_->solve(storage_, options_, repeats_);
    samples_["seconds_to_solution"].push_back(seconds_since(start));
    return receipt;
  }

  void check(const Pass& pass) override {
    cache_.end_pass();
    const std::vector<std::uint64_t> digests = iteration_->digests();
    for (std::size_t i = 0; i < digests.size(); ++i) {
      if (digests[i] == case_.problem->digests[i % matrix_.blocks()]) continue;
      detail::fail(ErrorKind::wrong_bytes, "in iteration {}, the tile at offset {} had wrong bytes",
                   i / matrix_.blocks(), i % matrix_.blocks() * matrix_.tile_bytes());
    }
    require_solution(iteration_->solution(), case_.problem->solution);
    cache_.require_for_reads(pass);
    time_io_and_compute();
  }

  Figures take_figures() override {
    Figures figures = cache_.take_figures();
    for (const auto& [key, values] : std::exchange(samples_, {})) figures[key] = mean(values);
    const double hidden =
        figures["io_seconds"] + figures["compute_seconds"] - figures["seconds_to_solution"];
    figures["io_hidden_fraction"] = std::clamp(hidden / figures["io_seconds"], 0.0, 1.0);
    figures["repeats"] = repeats_;
    figures["ring_bytes"] = static_cast<double>(ring_bytes());
    figures["vector_bytes"] = static_cast<double>(2 * matrix_.rows() * sizeof(double));
    if (case_.point.space != Space::host)
      figures["device_bytes"] =
          static_cast<double>(free_before_) - static_cast<double>(runtime_.free_device_bytes());
    return figures;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }
  [[nodiscard]] std::uint64_t ring_bytes() const {
    return std::uint64_t{case_.tiles()} * matrix_.tile_bytes();
  }

  double seconds_to_read() {
    cache_.set({0, matrix_.bytes()});
    const auto start = Clock::now();
    iteration_->only_read(storage_, options_);
    return seconds_since(start);
  }

  /// Times the reads alone and the kernels alone. It runs before and after each solve, so that
  /// drift affects all three times equally.
  void time_io_and_compute() {
    samples_["io_seconds"].push_back(StoredMatrix::iterations * seconds_to_read());
    samples_["compute_seconds"].push_back(StoredMatrix::iterations *
                                          iteration_->only_compute(storage_, repeats_));
  }

  void balance() {
    const double reading = median({seconds_to_read(), seconds_to_read(), seconds_to_read()});
    // The time is not quite proportional to the repeats, so this takes a few steps.
    for (int step = 0; step < 3; ++step) {
      const double wanted = repeats_ * reading / iteration_->only_compute(storage_, repeats_);
      repeats_ = static_cast<unsigned>(std::clamp(std::round(wanted), 1.0, 1e4));
    }
  }

  PipelineCase case_;
  StoredMatrix matrix_;
  Options options_;
  Storage storage_;
  CacheControl cache_;
  detail::Runtime& runtime_;
  std::size_t free_before_;
  std::optional<Registration> registration_;
  std::unique_ptr<PowerIteration> iteration_;
  unsigned repeats_ = 1;
  std::map<std::string, std::vector<double>> samples_;
};

void add_row(Plan& plan, const PipelineCase& pipeline) {
  RowName name =
      pipeline.point.with_registration(pipeline.point.name("pipeline"), pipeline.registration_mode);
  if (pipeline.balanced) name = name.with("work", "balanced");
  if (!pipeline.overlaps) name = name.with("overlap", "none");
  // These rows overwrite the target, so they run after the read and write suites. The rows of one
  // matrix run together.
  const std::vector<std::uint64_t> group{pipeline.point.target_index,
                                         2,
                                         pipeline.point.size,
                                         pipeline.tile_bytes(),
                                         static_cast<std::uint64_t>(pipeline.point.cache),
                                         static_cast<std::uint64_t>(pipeline.point.space)};
  plan.add({name, group, [pipeline] {
              pipeline.point.workspace->start_kokkos();
              return std::make_unique<PipelineTrial>(pipeline);
            }});
}

}  // namespace

void plan_pipeline(Plan& plan) {
  std::map<std::uint64_t, std::shared_ptr<Problem>> problems;
  plan.for_each_case("pipeline", {.caches = {Cache::warm}, .callers = Callers::ring},
                     [&](const Case& point) {
                       if (auto reason = why_no_kernels(point.space))
                         return plan.leave_out(point.name("pipeline"), std::move(*reason));
                       auto& problem = problems[point.target_index];
                       if (!problem) problem = std::make_shared<Problem>();
                       for (const RegistrationMode registration_mode :
                            point.can_map_file()
                                ? chosen_or(plan.sweep().registration_modes, all_registration_modes)
                                : std::vector{RegistrationMode::each}) {
                         add_row(plan, {point, registration_mode, false, true, problem});
                         if (point.options.path == Path::naive)
                           add_row(plan, {point, registration_mode, false, false, problem});
                         if (point.options.path != Path::automatic) continue;
                         for (const bool overlaps : {true, false})
                           add_row(plan, {point, registration_mode, true, overlaps, problem});
                       }
                     });
}

}  // namespace sluice::bench
