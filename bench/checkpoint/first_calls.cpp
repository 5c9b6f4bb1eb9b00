// Times the first checkpoint calls of a process, which the benchmark suites warm up and leave out.
// If FOLDER has no checkpoint, the program saves four. Started again, it restores four times.

#include <chrono>
#include <iostream>
#include <utility>

#include <sluice/sluice.hpp>

namespace {

constexpr int calls = 4;
constexpr int side = 644;
constexpr int ghosts = 2;

template <class Call>
void print_time(const char* name, const Call& call) {
  const auto began = std::chrono::steady_clock::now();
  call();
  Kokkos::fence();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - began;
  std::cout << name << ": " << time.count() << " ms\n";
}

void time_calls(const char* folder) {
  const Kokkos::DefaultExecutionSpace exec;
  const int extent = side + 2 * ghosts;
  const Kokkos::View<double***> u("u", extent, extent, extent);
  Kokkos::deep_copy(u, 1.0);
  const auto inner = std::make_pair(ghosts, ghosts + side);

  sluice::Checkpoint checkpoint(folder);
  checkpoint.add("u", Kokkos::subview(u, inner, inner, inner));
  const bool restores = !checkpoint.steps().empty();
  for (int step = 0; step < calls; ++step) {
    if (restores) {
      print_time("restore", [&] { (void)checkpoint.restore(exec); });
    } else {
      print_time("stall of save", [&] { checkpoint.save(exec, step); });
      checkpoint.wait();
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  if (argc != 2) {
    std::cerr << "usage: sluice_first_calls FOLDER\n";
    return 2;
  }
  time_calls(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
