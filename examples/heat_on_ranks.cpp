// heat.cpp on several ranks, each of which owns a box of the cube. A job with any number of ranks
// can resume from the checkpoints, and so can heat.cpp.
//
//   mpiexec -n 4 sluice_example_heat_on_ranks [STEPS]

#include <array>
#include <iostream>
#include <sluice/mpi.hpp>
#include <sluice/sluice.hpp>
#include <string>

#include "tutorial/heat.hpp"

namespace {

struct Share {
  MPI_Comm ranks = MPI_COMM_NULL;
  Kokkos::Array<int, 3> start{};
  Kokkos::Array<int, 3> extents{};
};

Share share_of_cube() {
  int count = 0;
  std::array<int, 3> along{};
  std::array<int, 3> wraps{};
  std::array<int, 3> own{};
  Share share;
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  MPI_Dims_create(count, 3, along.data());
  MPI_Cart_create(MPI_COMM_WORLD, 3, along.data(), wraps.data(), 0, &share.ranks);
  MPI_Cart_get(share.ranks, 3, along.data(), wraps.data(), own.data());
  for (int axis = 0; axis < 3; ++axis) {
    share.start[axis] = heat::side * own[axis] / along[axis];
    share.extents[axis] = heat::side * (own[axis] + 1) / along[axis] - share.start[axis];
  }
  return share;
}

// The faces pass through host memory. This is slow, but simple, and needs no GPU-aware MPI.
void exchange_ghost_cells(const heat::Grid& u, MPI_Comm ranks) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), u);
  const auto layer = [&](int axis, int index) {
    const auto range = [&](int one) {
      return one == axis ? std::make_pair(index, index + 1) : std::make_pair(0, u.extent_int(one));
    };
    return Kokkos::subview(host, range(0), range(1), range(2));
  };
  for (int axis = 0; axis < 3; ++axis) {
    const int last = u.extent_int(axis) - 1;
    for (const int direction : {-1, 1}) {
      int from = 0;
      int to = 0;
      MPI_Cart_shift(ranks, axis, direction, &from, &to);
      const auto edge = layer(axis, direction > 0 ? last - 1 : 1);
      const Kokkos::View<double***, Kokkos::HostSpace> face("face", edge.extent(0), edge.extent(1),
                                                            edge.extent(2));
      Kokkos::deep_copy(face, edge);
      MPI_Sendrecv_replace(face.data(), static_cast<int>(face.size()), MPI_DOUBLE, to, 0, from, 0,
                           ranks, MPI_STATUS_IGNORE);
      if (from != MPI_PROC_NULL) Kokkos::deep_copy(layer(axis, direction > 0 ? 0 : last), face);
    }
  }
  Kokkos::deep_copy(u, host);
}

void solve(std::uint64_t steps) {
  const Kokkos::DefaultExecutionSpace exec;
  auto [ranks, start, extents] = share_of_cube();
  heat::Grid u("u", extents[0] + 2, extents[1] + 2, extents[2] + 2);
  heat::Grid scratch("scratch", extents[0], extents[1], extents[2]);
  heat::begin(exec, u, start);

  // The docs quote from here.
  sluice::Checkpoint checkpoint("run", ranks);
  checkpoint.add(
      "u", heat::interior(u),
      {.shape = {heat::side, heat::side, heat::side}, .start = {start[0], start[1], start[2]}});
  std::uint64_t step = checkpoint.restore(exec).value_or(0);
  // To here.
  std::cout << "starting at step " + std::to_string(step) + "\n" << std::flush;
  while (step < steps) {
    exchange_ghost_cells(u, ranks);
    heat::advance(exec, u, scratch);
    if (++step % 10 == 0) checkpoint.save(exec, step);
  }
  checkpoint.wait();
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  {
    Kokkos::ScopeGuard kokkos(argc, argv);
    solve(argc > 1 ? std::stoull(argv[1]) : 1000);
  }
  MPI_Finalize();
}
