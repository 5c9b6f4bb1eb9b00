#include "runner/passes.hpp"

#include <algorithm>
#include <chrono>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "harness/interrupt.hpp"
#include "harness/page_cache.hpp"
#include "runner/other_load.hpp"
#include "runner/rank_sum.hpp"

namespace sluice::bench {
namespace {

void require_route(const Receipt& receipt, Route required) {
  for (const Route route : all_routes) {
    if (route == required || receipt.bytes(route) == 0) continue;
    detail::fail(ErrorKind::wrong_bytes,
                 "{} of {} bytes took the route {}, and --require-route is {}",
                 receipt.bytes(route), receipt.bytes(), to_string(route), to_string(required));
  }
}

}  // namespace

Passes::Passes(Ranks& ranks, std::span<const Row> rows, std::optional<Route> required)
    : ranks_(ranks), required_(required) {
  for (const Row& row : rows) rows_[row.name.text()] = &row;
}

std::vector<std::string> Passes::dispatch(Step step, const std::string& argument) {
  return ranks_.round(static_cast<char>(step) + argument,
                      [this](const std::string& given) { return execute(given); });
}

void Passes::follow() {
  for (;;) dispatch({});
}

std::string Passes::execute(const std::string& command) {
  const std::string argument = command.substr(1);
  switch (static_cast<Step>(command.front())) {
    case Step::start:
      row_ = rows_.at(argument);
      sum_ = {};
      trial_ = row_->start();
      return nlohmann::json{trial_->most_requests_per_pass(), trial_->request_granule()}.dump();
    case Step::prepare:
      pass_.requests = std::stoull(argument);
      trial_->prepare(pass_.requests);
      return {};
    case Step::run: run_timed(); return nlohmann::json(pass_seconds_).dump();
    case Step::check: check(); return trial_->has_more_passes() ? "more" : "";
    case Step::report: return report();
    case Step::end: trial_.reset(); return {};
  }
  return {};
}

Passes::Shape Passes::start(const Row& row) {
  Shape shape{std::numeric_limits<std::uint64_t>::max(), 1};
  for (const std::string& answer : dispatch(Step::start, row.name.text())) {
    const auto own = nlohmann::json::parse(answer).get<std::array<std::uint64_t, 2>>();
    shape = {std::min(shape.most_requests, own[0]), std::max(shape.granule, own[1])};
  }
  if (shape.most_requests < shape.granule)
    detail::fail(ErrorKind::unavailable, "no size of a pass suits every rank");
  return shape;
}

// Three rounds, so that no rank prepares or checks while another is being timed.
double Passes::run(std::uint64_t requests) {
  double seconds = 0;
  do {
    throw_if_interrupted();
    dispatch(Step::prepare, std::to_string(requests));
    double slowest = 0;
    for (const std::string& answer : dispatch(Step::run))
      slowest = std::max(slowest, nlohmann::json::parse(answer).get<double>());
    seconds += slowest;
  } while (!dispatch(Step::check).front().empty());
  return seconds;
}

void Passes::run_timed() {
  ranks_.start_together();
  const std::uint64_t read_before = storage_read_bytes();
  const double cpu_before = process_cpu_seconds();
  const auto start = std::chrono::steady_clock::now();
  pass_.receipt = trial_->run(pass_.requests);
  pass_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  sum_.cpu_seconds += process_cpu_seconds() - cpu_before;
  pass_.storage_read_bytes = storage_read_bytes() - read_before;
}

void Passes::check() {
  pass_.bytes = pass_.requests * trial_->bytes_per_request(row_->name.number("size"));
  // Check the route first, so that a row on the wrong route fails even if it would also be
  // unavailable.
  if (required_) require_route(pass_.receipt, *required_);
  trial_->check(pass_);
  sum_.receipt += pass_.receipt;
  if (!trial_->has_more_passes()) sum_.requests += pass_.requests;
  sum_.bytes += pass_.bytes;
  sum_.seconds += pass_seconds_;
  sum_.figures["storage_read_bytes"] += static_cast<double>(pass_.storage_read_bytes);
}

std::string Passes::report() {
  sum_.figures.merge(trial_->take_figures());
  return pack(std::exchange(sum_, {}));
}

Measurement Passes::take_measurement() { return sum_over_ranks(dispatch(Step::report)); }

void Passes::end_trial() {
  try {
    dispatch(Step::end);
  } catch (const std::exception&) {
    // The job is ending, and its error has been reported.
    trial_.reset();
  }
}

}  // namespace sluice::bench
