// A quadtree of blocks that is refined every ten steps. Every rank holds the whole tree, and the
// blocks are assigned to the ranks round-robin. Each checkpoint has one data file per machine, and
// a job with any number of ranks can resume from it.
//
//   mpiexec -n 4 sluice_example_amr_blocks [STEPS]

#include <iostream>
#include <map>
#include <sluice/mpi.hpp>
#include <sluice/sluice.hpp>
#include <string>
#include <vector>

namespace amr_example {

constexpr int side = 8;
/// A block has one layer of ghost cells.
using Block = Kokkos::View<double**>;
/// One row per block: the level of the block, and its two indices on that level.
// NOLINTNEXTLINE(modernize-avoid-c-arrays): this is Kokkos's syntax for a fixed extent
using Tree = Kokkos::View<int* [3], Kokkos::LayoutRight, Kokkos::HostSpace>;

auto interior(const Block& block) {
  return Kokkos::subview(block, std::make_pair(1, side + 1), std::make_pair(1, side + 1));
}

struct Mesh {
  /// Allocates each block that this rank owns and has not allocated yet.
  void allocate() {
    for (int number = rank; number < tree.extent_int(0); number += ranks)
      blocks.try_emplace(number, "block", side + 2, side + 2);
  }

  /// Splits a block into four. The first child takes the parent's number and values, and the other
  /// three start from zero.
  void refine(int parent) {
    const int count = tree.extent_int(0);
    const std::array place{tree(parent, 0) + 1, 2 * tree(parent, 1), 2 * tree(parent, 2)};
    Kokkos::resize(tree, count + 3);
    for (int child = 0; child < 4; ++child) {
      const int number = child == 0 ? parent : count + child - 1;
      tree(number, 0) = place[0];
      tree(number, 1) = place[1] + child % 2;
      tree(number, 2) = place[2] + child / 2;
    }
    allocate();
  }

  int rank = 0;
  int ranks = 0;
  Tree tree{"tree", 1};
  std::map<int, Block> blocks{};
};

void heat_up(const Block& block, int level) {
  Kokkos::parallel_for(
      Kokkos::MDRangePolicy<Kokkos::Rank<2>>({1, 1}, {side + 1, side + 1}),
      KOKKOS_LAMBDA(int i, int j) { block(i, j) += level + i + 16 * j; });
}

void simulate(std::uint64_t steps) {
  const Kokkos::DefaultExecutionSpace exec;
  Mesh mesh;
  MPI_Comm_rank(MPI_COMM_WORLD, &mesh.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &mesh.ranks);
  mesh.allocate();

  // The docs quote from here.
  sluice::Checkpoint checkpoint("run", MPI_COMM_WORLD, {.files = sluice::Files::per_host});
  const auto add_mesh = [&] {
    std::vector<decltype(interior(Block()))> views;
    std::vector<int> numbers;
    for (const auto& [number, block] : mesh.blocks) {
      views.push_back(interior(block));
      numbers.push_back(number);
    }
    checkpoint.add("tree", mesh.tree);
    checkpoint.add_blocks("u", views, numbers);
  };
  const auto rebuild_mesh = [&](const sluice::ArrayFile& file) {
    mesh.tree = sluice::load<Tree>(file["tree"]);
    mesh.blocks.clear();
    mesh.allocate();
    add_mesh();
  };
  std::uint64_t step = checkpoint.restore(exec, rebuild_mesh).value_or(0);
  // To here.
  if (mesh.rank == 0) std::cout << "starting at step " << step << std::endl;
  while (step < steps) {
    for (const auto& [number, block] : mesh.blocks) heat_up(block, mesh.tree(number, 0));
    if (++step % 10 != 0) continue;
    mesh.refine(static_cast<int>(step / 10 - 1));
    add_mesh();
    checkpoint.save(exec, step);
  }
  checkpoint.wait();
}

}  // namespace amr_example

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    amr_example::simulate(argc > 1 ? std::stoull(argv[1]) : 100);
  }
  MPI_Finalize();
}
