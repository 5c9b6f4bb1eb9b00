#include "graph/traversal.hpp"

#include <algorithm>

#include <sluice/kokkos/cached_array.hpp>
#include <sluice/kokkos/kernel_reader.hpp>

#include "kernels/on_backend.hpp"

// Not in an unnamed namespace: nvcc refuses kernels there.
namespace sluice::bench {

/// Teams take the edges by blocks, so that no vertex has more work than another.
constexpr std::uint32_t block_edges = 1024;

/// All that is not an edge's target lies in the kernel's memory.
template <class Exec>
struct GraphState {
  Kokkos::View<std::uint64_t*, Exec> starts;
  /// The vertex of each block's first edge, and then the last vertex.
  Kokkos::View<std::uint32_t*, Exec> block_vertices;
  /// The last round in which a block had the edges of an offering vertex.
  Kokkos::View<std::uint32_t*, Exec> block_rounds;
  Kokkos::View<std::uint32_t*, Exec> values;
  Kokkos::View<bool*, Exec> offers;
  Kokkos::View<bool*, Exec> has_fallen;
  std::uint32_t root = 0;
  std::uint32_t round = 0;
  bool is_search = false;
};

template <class Exec>
struct StartKernel : GraphState<Exec> {
  KOKKOS_FUNCTION void operator()(std::uint32_t vertex) const {
    const bool is_root = vertex == this->root;
    this->values(vertex) = !this->is_search ? vertex : is_root ? 0 : unreached;
    this->has_fallen(vertex) = !this->is_search || is_root;
  }
};

/// Counts the edges of the round.
template <class Exec>
struct MarkKernel : GraphState<Exec> {
  KOKKOS_FUNCTION void operator()(std::uint32_t vertex, std::uint64_t& edges) const {
    this->offers(vertex) = this->has_fallen(vertex);
    if (!this->has_fallen(vertex)) return;
    this->has_fallen(vertex) = false;
    const std::uint64_t end = this->starts(vertex + 1);
    edges += end - this->starts(vertex);
    for (std::uint64_t edge = this->starts(vertex); edge < end;
         edge += block_edges - edge % block_edges)
      this->block_rounds(edge / block_edges) = this->round;
  }
};

/// For a pointer, and for `CachedValues`.
template <class Targets>
struct IndexedEdges {
  using Bounds = ManyThreads;
  static constexpr std::uint32_t blocks_of_a_turn = 1;

  template <class Team>
  KOKKOS_FUNCTION void fetch(const Team& /*team*/, std::uint64_t /*block*/,
                             bool /*is_needed*/) const {}
  template <class Team>
  KOKKOS_FUNCTION std::uint32_t target(const Team& /*team*/, std::uint64_t edge) const {
    return targets(edge);
  }

  Targets targets;
};

/// Each of a team's first threads reads one block into the team's tile.
template <class Exec>
struct ReadEdges {
  /// Its teams are few, and keep the registers that the queue engine wants.
  using Bounds = Kokkos::LaunchBounds<gpu_team_size, 2>;

  template <class Team>
  KOKKOS_FUNCTION void fetch(const Team& team, std::uint64_t block, bool is_needed) const {
    const std::uint32_t start = block % blocks_of_a_turn * block_edges;
    const auto part = Kokkos::make_pair(start, start + (is_needed ? block_edges : 0));
    team.team_barrier();
    (void)io.read_each(team, Kokkos::subview(tiles, team.league_rank(), part),
                       block * block_edges * sizeof(std::uint32_t));
  }
  template <class Team>
  KOKKOS_FUNCTION std::uint32_t target(const Team& team, std::uint64_t edge) const {
    return tiles(team.league_rank(), edge % (blocks_of_a_turn * block_edges));
  }

  static constexpr std::uint32_t blocks_of_a_turn =
      space_v<typename Exec::memory_space> == Space::host ? 1 : 32;

  KernelIo io;
  Kokkos::View<std::uint32_t**, Kokkos::LayoutRight, Exec> tiles;
};

template <class Exec, class Edges>
struct OfferKernel {
  using Team = typename Kokkos::TeamPolicy<Exec>::member_type;

  KOKKOS_FUNCTION void operator()(const Team& team) const {
    constexpr std::uint64_t turn = Edges::blocks_of_a_turn;
    for (std::uint64_t first = team.league_rank() * turn; first < graph.block_rounds.size();
         first += team.league_size() * turn) {
      bool is_any_needed = false;
      for (std::uint64_t block = first; block < first + turn; ++block)
        is_any_needed |= is_needed(block);
      if (!is_any_needed) continue;
      const std::uint64_t rank = team.team_rank();
      edges.fetch(team, first + rank, rank < turn && is_needed(first + rank));
      for (std::uint64_t block = first; block < first + turn; ++block) {
        if (!is_needed(block)) continue;
        for (std::uint64_t place = rank; place < block_edges; place += team.team_size())
          offer(team, block, block * block_edges + place);
      }
    }
  }

  KOKKOS_FUNCTION bool is_needed(std::uint64_t block) const {
    return block < graph.block_rounds.size() && graph.block_rounds(block) == graph.round;
  }

  KOKKOS_FUNCTION void offer(const Team& team, std::uint64_t block, std::uint64_t edge) const {
    std::uint32_t vertex = graph.block_vertices(block);
    for (std::uint32_t last = graph.block_vertices(block + 1); vertex < last;) {
      const std::uint32_t middle = vertex + (last - vertex + 1) / 2;
      graph.starts(middle) <= edge ? vertex = middle : last = middle - 1;
    }
    if (!graph.offers(vertex)) return;
    // Wrong bytes are to give a wrong result, and no stray store.
    const std::size_t target = edges.target(team, edge) & (graph.values.size() - 1);
    const std::uint32_t offered = graph.values(vertex) + (graph.is_search ? 1 : 0);
    if (offered < graph.values(target) &&
        offered < Kokkos::atomic_fetch_min(&graph.values(target), offered))
      graph.has_fallen(target) = true;
  }

  GraphState<Exec> graph;
  Edges edges;
};

template <class Exec>
class TraversalOn final : public Traversal {
 public:
  TraversalOn(const StoredGraph& graph, EdgeSource source)
      : source_(std::move(source)),
        edge_count_(graph.edges()),
        graph_{upload("starts", graph.starts),
               upload("block vertices", block_vertices_of(graph)),
               decltype(graph_.block_rounds)("block rounds", edge_count_ / block_edges),
               decltype(graph_.values)("values", graph.vertices()),
               decltype(graph_.offers)("offers", graph.vertices()),
               decltype(graph_.has_fallen)("has fallen", graph.vertices()),
               graph.root} {
    if (source_.way != Way::direct) return;
    // Twice the rings, so that half of the teams can compute.
    const int teams = is_on_host ? Exec().concurrency() : 2 * max_kernel_rings;
    tiles_ = decltype(tiles_)("tiles", teams, ReadEdges<Exec>::blocks_of_a_turn * block_edges);
    reader_.emplace(Exec(), source_.storage, tiles_,
                    KernelOptions{.threads = source_.options.threads});
  }

  void poison() override {
    Kokkos::deep_copy(graph_.values, unreached - 1);
    if (source_.way != Way::cached) return;
    cached_.reset();
    cached_.emplace(Exec(), source_.storage, 0, edge_count_, source_.options);
    // The first handle waits until a file that has just been written can be watched.
    (void)cached_->handle();
  }

  Outcome solve(Algorithm algorithm) override {
    graph_.is_search = algorithm == Algorithm::bfs;
    const int teams = is_on_host ? Exec().concurrency() : 16'384;
    Outcome outcome;
    if (reader_) {
      outcome = run_rounds(ReadEdges<Exec>{reader_->handle(), tiles_}, tiles_.extent_int(0));
      outcome.receipt = reader_->finish();
    } else if (cached_) {
      outcome = run_rounds(IndexedEdges<CachedValues<std::uint32_t>>{cached_->handle()}, teams);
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
  static constexpr bool is_on_host = space_v<typename Exec::memory_space> == Space::host;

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
    const Kokkos::TeamPolicy<Exec, typename Edges::Bounds> league(teams,
                                                                  is_on_host ? 1 : gpu_team_size);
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
