#pragma once

// The kernels of one round of a traversal, and the methods by which they fetch the edges.

#include <sluice/kokkos/cached_array.hpp>
#include <sluice/kokkos/kernel_reader.hpp>

#include "graph/kronecker.hpp"
#include "kernels/on_backend.hpp"

namespace sluice::bench {

/// Teams divide the edges into blocks, so that the load is balanced whatever the vertices' degrees.
/// A block is only as long as the smallest cache line or NVMe command, since late rounds use few,
/// scattered edges.
constexpr std::uint32_t block_edges = 128;

template <class Exec>
constexpr bool is_on_host = space_v<typename Exec::memory_space> == Space::host;
/// The number of blocks that a team takes at a time, which is called a turn.
template <class Exec>
constexpr std::uint32_t turn_blocks = is_on_host<Exec> ? 8 : gpu_team_size;
template <class Exec>
constexpr std::uint32_t turn_edges = turn_blocks<Exec>* block_edges;

/// The state of a traversal, in the execution space's memory. Only the edges' targets are
/// elsewhere.
template <class Exec>
struct GraphState {
  KOKKOS_FUNCTION bool needs_any_of(std::uint64_t first_block, std::uint32_t count) const {
    for (std::uint64_t block = first_block; block < first_block + count; ++block) {
      if (block < block_rounds.size() && block_rounds(block) == round) return true;
    }
    return false;
  }

  Kokkos::View<std::uint64_t*, Exec> starts;
  /// The source vertex of each block's first edge, followed by the last vertex.
  Kokkos::View<std::uint32_t*, Exec> block_vertices;
  /// For each block and each turn, the last round in which it held edges of an active vertex.
  Kokkos::View<std::uint32_t*, Exec> block_rounds;
  Kokkos::View<std::uint32_t*, Exec> turn_rounds;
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

/// Marks the active vertices and their blocks, and counts the edges of the round.
template <class Exec>
struct MarkKernel : GraphState<Exec> {
  KOKKOS_FUNCTION void operator()(std::uint32_t vertex, std::uint64_t& edges) const {
    this->offers(vertex) = this->has_fallen(vertex);
    if (!this->has_fallen(vertex)) return;
    this->has_fallen(vertex) = false;
    const std::uint64_t end = this->starts(vertex + 1);
    edges += end - this->starts(vertex);
    for (std::uint64_t edge = this->starts(vertex); edge < end;
         edge += block_edges - edge % block_edges) {
      this->block_rounds(edge / block_edges) = this->round;
      this->turn_rounds(edge / turn_edges<Exec>) = this->round;
    }
  }
};

/// Reads each edge in place, through a pointer or through `CachedValues`.
template <class Targets>
struct IndexedEdges {
  using Bounds = ManyThreads;

  template <class Team, class Graph>
  KOKKOS_FUNCTION void fetch(const Team& /*team*/, const Graph& /*graph*/,
                             std::uint64_t /*first_block*/) const {}
  template <class Team>
  KOKKOS_FUNCTION std::uint32_t target(const Team& /*team*/, std::uint64_t edge) const {
    return targets(edge);
  }

  Targets targets;
};

/// The edges of a team's turn are copied into its tile first.
template <class Exec>
struct TiledEdges {
  template <class Team>
  KOKKOS_FUNCTION std::uint32_t target(const Team& team, std::uint64_t edge) const {
    return tiles(team.league_rank(), edge % turn_edges<Exec>);
  }
  template <class Team>
  KOKKOS_FUNCTION auto place_of(const Team& team, std::uint64_t block, std::uint32_t count) const {
    const std::uint32_t start = block % turn_blocks<Exec> * block_edges;
    return Kokkos::subview(tiles, team.league_rank(),
                           Kokkos::make_pair(start, start + count * block_edges));
  }

  Kokkos::View<std::uint32_t**, Kokkos::LayoutRight, Exec> tiles;
};

/// Each thread copies one block out of the cache.
template <class Exec>
struct CopiedEdges : TiledEdges<Exec> {
  using Bounds = ManyThreads;

  template <class Team>
  KOKKOS_FUNCTION void fetch(const Team& team, const GraphState<Exec>& graph,
                             std::uint64_t first_block) const {
    team.team_barrier();
    for (std::uint64_t block = first_block + team.team_rank();
         block < first_block + turn_blocks<Exec>; block += team.team_size()) {
      const bool is_needed = graph.needs_any_of(block, 1);
      (void)targets.read(this->place_of(team, block, is_needed ? 1 : 0),
                         is_needed ? block * block_edges : 0);
    }
    team.team_barrier();
  }

  CachedValues<std::uint32_t> targets;
};

/// Each thread reads its blocks with one command.
template <class Exec>
struct ReadEdges : TiledEdges<Exec> {
  /// This kernel runs few teams, so each can have the many registers that the queue engine needs.
  using Bounds = Kokkos::LaunchBounds<gpu_team_size, 2>;
  static constexpr std::uint32_t command_blocks = is_on_host<Exec> ? turn_blocks<Exec> : 1;

  template <class Team>
  KOKKOS_FUNCTION void fetch(const Team& team, const GraphState<Exec>& graph,
                             std::uint64_t first_block) const {
    const std::uint32_t within = team.team_rank() * command_blocks;
    const std::uint64_t block = first_block + within;
    const bool is_needed = within < turn_blocks<Exec> && graph.needs_any_of(block, command_blocks);
    team.team_barrier();
    (void)io.read_each(team, this->place_of(team, block, is_needed ? command_blocks : 0),
                       block * block_edges * sizeof(std::uint32_t));
  }

  KernelIo io;
};

template <class Exec, class Edges>
struct OfferKernel {
  using Team = typename Kokkos::TeamPolicy<Exec>::member_type;

  KOKKOS_FUNCTION void operator()(const Team& team) const {
    constexpr std::uint64_t turn = turn_blocks<Exec>;
    // The number of neighbouring threads that share a block.
    constexpr std::uint32_t lanes = is_on_host<Exec> ? 1 : 32;
    const std::uint32_t rank = team.team_rank();
    for (std::uint64_t first = team.league_rank() * turn; first < graph.block_rounds.size();
         first += team.league_size() * turn) {
      if (graph.turn_rounds(first / turn) != graph.round) continue;
      edges.fetch(team, graph, first);
      for (std::uint64_t block = first + rank / lanes; block < first + turn;
           block += team.team_size() / lanes) {
        if (!graph.needs_any_of(block, 1)) continue;
        for (std::uint32_t place = rank % lanes; place < block_edges; place += lanes)
          offer(team, block, block * block_edges + place);
      }
    }
  }

  KOKKOS_FUNCTION void offer(const Team& team, std::uint64_t block, std::uint64_t edge) const {
    std::uint32_t vertex = graph.block_vertices(block);
    for (std::uint32_t last = graph.block_vertices(block + 1); vertex < last;) {
      const std::uint32_t middle = vertex + (last - vertex + 1) / 2;
      graph.starts(middle) <= edge ? vertex = middle : last = middle - 1;
    }
    if (!graph.offers(vertex)) return;
    // The mask makes wrong bytes cause a wrong result instead of an out-of-bounds store.
    const std::size_t target = edges.target(team, edge) & (graph.values.size() - 1);
    const std::uint32_t offered = graph.values(vertex) + (graph.is_search ? 1 : 0);
    if (offered < graph.values(target) &&
        offered < Kokkos::atomic_fetch_min(&graph.values(target), offered))
      graph.has_fallen(target) = true;
  }

  GraphState<Exec> graph;
  Edges edges;
};

}  // namespace sluice::bench
