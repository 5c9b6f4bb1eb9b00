#include "graph/traversal.hpp"

#include "graph/traversal_kernels.hpp"

namespace sluice::bench {

template <class Exec>
class TraversalOn final : public Traversal {
 public:
  TraversalOn(const StoredGraph& graph, EdgeSource source)
      : source_(std::move(source)),
        edge_count_(graph.edges()),
        graph_{upload("starts", graph.starts),
               upload("block vertices", block_vertices_of(graph)),
               decltype(graph_.block_rounds)("block rounds", edge_count_ / block_edges),
               decltype(graph_.turn_rounds)("turn rounds", edge_count_ / turn_edges<Exec> + 1),
               decltype(graph_.values)("values", graph.vertices()),
               decltype(graph_.offers)("offers", graph.vertices()),
               decltype(graph_.has_fallen)("has fallen", graph.vertices()),
               graph.root} {
    const bool is_direct = source_.access == KernelAccess::direct;
    if (!is_direct && !source_.copies_rows) return;
    // More teams than the rings serve at once, so that some teams compute while others wait.
    const int teams = is_on_host<Exec> ? Exec().concurrency() : is_direct ? 512 : 1024;
    tiles_ = decltype(tiles_)("tiles", teams, turn_edges<Exec>);
    if (!is_direct) return;
    reader_.emplace(Exec(), source_.storage, tiles_,
                    KernelOptions{.threads = source_.options.threads});
  }

  void poison() override {
    Kokkos::deep_copy(graph_.values, unreached - 1);
    if (source_.access != KernelAccess::cached) return;
    cached_.reset();
    cached_.emplace(Exec(), source_.storage, 0, edge_count_, source_.options);
    // The first `handle()` waits until changes to a newly written file can be detected, which must
    // not be timed.
    (void)cached_->handle();
  }

  Outcome solve(Algorithm algorithm) override {
    graph_.is_search = algorithm == Algorithm::bfs;
    const int teams = is_on_host<Exec> ? Exec().concurrency() : 16'384;
    Outcome outcome;
    if (reader_) {
      outcome = run_rounds(ReadEdges<Exec>{{tiles_}, reader_->handle()}, tiles_.extent_int(0));
      outcome.receipt = reader_->finish();
    } else if (cached_) {
      const CachedValues<std::uint32_t> targets = cached_->handle();
      outcome = source_.copies_rows
                    ? run_rounds(CopiedEdges<Exec>{{tiles_}, targets}, tiles_.extent_int(0))
                    : run_rounds(IndexedEdges<CachedValues<std::uint32_t>>{targets}, teams);
      outcome.receipt = cached_->finish();
      outcome.statistics = cached_->statistics();
      outcome.footprint = cached_->footprint();
    } else {
      using Targets = Kokkos::View<const std::uint32_t*, Exec>;
      const auto* targets = reinterpret_cast<const std::uint32_t*>(source_.in_memory);
      outcome = run_rounds(IndexedEdges<Targets>{Targets(targets, edge_count_)}, teams);
    }
    return outcome;
  }

  [[nodiscard]] std::vector<std::uint32_t> values() const override {
    const auto found = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), graph_.values);
    return {found.data(), found.data() + found.size()};
  }

 private:
  template <class Value>
  static Kokkos::View<Value*, Exec> upload(const char* label, const std::vector<Value>& values) {
    Kokkos::View<Value*, Exec> view(std::string(label), values.size());
    Kokkos::deep_copy(view,
                      Kokkos::View<const Value*, Kokkos::HostSpace>(values.data(), values.size()));
    return view;
  }

  static std::vector<std::uint32_t> block_vertices_of(const StoredGraph& graph) {
    std::vector<std::uint32_t> vertices;
    for (std::uint32_t vertex = 0; vertex < graph.vertices(); ++vertex) {
      while (vertices.size() * block_edges < graph.starts[vertex + 1]) vertices.push_back(vertex);
    }
    vertices.push_back(graph.vertices() - 1);
    return vertices;
  }

  template <class Edges>
  Outcome run_rounds(const Edges& edges, int teams) {
    const Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::uint32_t>> vertices(
        0, graph_.values.size());
    const Kokkos::TeamPolicy<Exec, typename Edges::Bounds> league(
        teams, is_on_host<Exec> ? 1 : gpu_team_size);
    Kokkos::parallel_for("sluice bench: start", vertices, StartKernel<Exec>{graph_});
    for (Outcome outcome;; ++outcome.rounds) {
      ++graph_.round;
      std::uint64_t used = 0;
      Kokkos::parallel_reduce("sluice bench: mark", vertices, MarkKernel<Exec>{graph_}, used);
      if (used == 0) return outcome;
      outcome.edges_used += used;
      Kokkos::parallel_for("sluice bench: offer", league, OfferKernel<Exec, Edges>{graph_, edges});
    }
  }

  EdgeSource source_;
  std::uint64_t edge_count_;
  GraphState<Exec> graph_;
  Kokkos::View<std::uint32_t**, Kokkos::LayoutRight, Exec> tiles_;
  std::optional<KernelReader<Exec>> reader_;
  std::optional<CachedArray<std::uint32_t>> cached_;
};

std::unique_ptr<Traversal> make_traversal(const StoredGraph& graph, const EdgeSource& source) {
  return on_backend(source.backend, [&]<class Exec>(const Exec&) -> std::unique_ptr<Traversal> {
    return std::make_unique<TraversalOn<Exec>>(graph, source);
  });
}

}  // namespace sluice::bench
