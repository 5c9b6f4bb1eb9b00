// The `graph` suite: a search, or the components, of a graph whose edges are on the target. A
// request is one solve, and `size` is the bytes of the edges.

#include <algorithm>
#include <bit>
#include <map>

#include "base/fail.hpp"
#include "graph/traversal.hpp"
#include "harness/progress.hpp"
#include "harness/size_text.hpp"
#include "suites/kernel_ways.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

/// The graph that a target holds now, which consecutive rows share.
class GraphOnTarget {
 public:
  const StoredGraph& for_case(const Case& point, std::uint64_t seed) {
    if (graph_ && graph_->edges() * sizeof(std::uint32_t) == point.size) return *graph_;
    say("writing a graph of {} vertices, and solving it in memory",
        point.size / StoredGraph::bytes_for_a_vertex);
    return graph_.emplace(point.size, seed, point.target->open(Mode::update));
  }

 private:
  std::optional<StoredGraph> graph_;
};

class GraphTrial final : public Trial {
 public:
  GraphTrial(const WayCase& way_case, Algorithm algorithm, const StoredGraph& graph)
      : algorithm_(algorithm),
        expected_(algorithm == Algorithm::bfs ? graph.levels : graph.components),
        source_(way_case, way_case.point.size, way_case.way != Way::resident),
        traversal_(make_traversal(
            graph,
            {backend_of(way_case.point.space), way_case.way, source_.storage(), source_.in_memory(),
             way_case.way == Way::cached
                 ? way_case.cache_options(4 * detail::kib)
                 : CacheOptions{.threads = way_case.point.options.threads}})) {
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
  WaySource source_;
  std::unique_ptr<Traversal> traversal_;
  Traversal::Outcome outcome_;
};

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
      // After `pipeline`, which overwrites the target too, with the rows of one graph together.
      const std::vector<std::uint64_t> group{point.target_index, 3, size,
                                             static_cast<std::uint64_t>(point.space)};
      for (const WayCase& way : ways_of(plan, "graph", point, {size / 4})) {
        for (const Algorithm algorithm : {Algorithm::bfs, Algorithm::components}) {
          plan.add({way.name("graph").with("work", to_string(algorithm)), group,
                    [way, algorithm, graph, seed = plan.sweep().seed] {
                      way.point.workspace->start_kokkos();
                      return std::make_unique<GraphTrial>(way, algorithm,
                                                          graph->for_case(way.point, seed));
                    }});
        }
      }
    }
  });
}

}  // namespace sluice::bench
