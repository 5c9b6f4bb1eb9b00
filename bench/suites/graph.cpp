// The `graph` suite: breadth-first search or connected components on a graph whose edges are on the
// target. A request is one solve, and `size` is the size of the edges in bytes.

#include <algorithm>
#include <bit>
#include <map>

#include "base/fail.hpp"
#include "graph/traversal.hpp"
#include "harness/progress.hpp"
#include "harness/size_text.hpp"
#include "suites/kernel_cases.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

/// The graph that a target holds now, which consecutive rows share.
class GraphOnTarget {
 public:
  const StoredGraph& for_case(const Case& point, std::uint64_t seed) {
    if (graph_ && graph_->edges() * sizeof(std::uint32_t) == point.size) return *graph_;
    say("writing a graph of {} vertices, and solving it in memory",
        point.size / StoredGraph::bytes_per_vertex);
    return graph_.emplace(point.size, seed, point.target->open(Mode::update));
  }

 private:
  std::optional<StoredGraph> graph_;
};

struct GraphCase : AccessCase {
  Algorithm algorithm;
  bool copies_rows;

  [[nodiscard]] RowName row_name() const {
    const RowName base_name = name("graph");
    return (access == KernelAccess::cached ? base_name.with("form", copies_rows ? "rows" : "values")
                                           : base_name)
        .with("work", to_string(algorithm));
  }
  [[nodiscard]] CacheOptions options() const {
    if (access != KernelAccess::cached) return {.threads = point.options.threads};
    // A warp that indexes single values misses one line at a time, so long lines suit it better.
    return cache_options(copies_rows ? min_line_bytes : 4 * detail::kib);
  }
};

class GraphTrial final : public Trial {
 public:
  GraphTrial(const GraphCase& row, const StoredGraph& graph)
      : algorithm_(row.algorithm),
        expected_(algorithm_ == Algorithm::bfs ? graph.levels : graph.components),
        source_(row, row.point.size, row.access != KernelAccess::resident),
        traversal_(
            make_traversal(graph, {backend_of(row.point.space), row.access, source_.storage(),
                                   source_.in_memory(), row.options(), row.copies_rows})) {
    traversal_->poison();
    (void)traversal_->solve(algorithm_);
  }

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override { return 1; }

  void prepare(std::uint64_t /*requests*/) override {
    source_.begin_pass();
    traversal_->poison();
  }

  Receipt run(std::uint64_t /*requests*/) override {
    outcome_ = traversal_->solve(algorithm_);
    return outcome_.receipt += source_.receipt_for(outcome_.edges_used * sizeof(std::uint32_t));
  }

  void check(const Pass& pass) override {
    const std::vector<std::uint32_t> found = traversal_->values();
    if (const auto [own, right] = std::ranges::mismatch(found, expected_); own != found.end()) {
      detail::fail(ErrorKind::wrong_bytes, "vertex {} came to {}, and in memory to {}",
                   own - found.begin(), *own, *right);
    }
    source_.end_pass(pass, outcome_.statistics);
  }

  Figures take_figures() override {
    Figures figures = source_.take_figures();
    figures["rounds"] = outcome_.rounds;
    figures["edges_used"] = static_cast<double>(outcome_.edges_used);
    if (outcome_.statistics) note_footprint(outcome_.footprint, figures);
    return figures;
  }

 private:
  Algorithm algorithm_;
  const std::vector<std::uint32_t>& expected_;
  AccessSource source_;
  std::unique_ptr<Traversal> traversal_;
  Traversal::Outcome outcome_;
};

std::vector<GraphCase> rows_of(const std::vector<AccessCase>& cases) {
  std::vector<GraphCase> rows;
  for (const AccessCase& one : cases) {
    for (const Algorithm algorithm : {Algorithm::bfs, Algorithm::components}) {
      if (one.access == KernelAccess::cached) rows.push_back({one, algorithm, true});
      rows.push_back({one, algorithm, false});
    }
  }
  return rows;
}

}  // namespace

void plan_graph(Plan& plan) {
  std::map<std::uint64_t, std::shared_ptr<GraphOnTarget>> graphs;
  for_each_kernel_case(plan, "graph", [&](Case point) {
    auto& graph = graphs[point.target_index];
    if (!graph) graph = std::make_shared<GraphOnTarget>();
    for (const std::uint64_t size :
         chosen_or(plan.sweep().sizes,
                   std::array{std::bit_floor(std::min(large_size(), point.target->size()))})) {
      point.size = size;
      if (!plan.fits_target("graph", point)) continue;
      if (!std::has_single_bit(size) || size < StoredGraph::least_bytes ||
          size > StoredGraph::most_bytes) {
        plan.leave_out(
            point.name("graph"),
            fmt::format("a graph's size is a power of two, from {} to {}",
                        size_text(StoredGraph::least_bytes), size_text(StoredGraph::most_bytes)));
        continue;
      }
      // These rows run after those of `pipeline`, which also overwrites the target. The rows of one
      // graph run together.
      const std::vector<std::uint64_t> group{point.target_index, 3, size,
                                             static_cast<std::uint64_t>(point.space)};
      for (const GraphCase& row : rows_of(access_cases_of(plan, "graph", point, {size / 4}))) {
        plan.add({row.row_name(), group, [row, graph, seed = plan.sweep().seed] {
                    row.point.workspace->start_kokkos();
                    return std::make_unique<GraphTrial>(row, graph->for_case(row.point, seed));
                  }});
      }
    }
  });
}

}  // namespace sluice::bench
