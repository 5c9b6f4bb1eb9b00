// Sums the values of a file in a kernel that reads the file itself, one tile at a time.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  constexpr int teams = 8, tile_values = 1024;
  sluice::Storage file("weights.bin");
  const std::size_t tile_count = file.size() / (tile_values * sizeof(float));

  Kokkos::View<float**, Kokkos::LayoutRight> tiles("tiles", teams, tile_values);
  sluice::KernelReader reader(Kokkos::DefaultExecutionSpace(), file, tiles);
  const sluice::KernelIo io = reader.handle();

  using Team = Kokkos::TeamPolicy<>::member_type;
  double sum = 0;
  Kokkos::parallel_reduce(
      Kokkos::TeamPolicy<>(teams, Kokkos::AUTO),
      KOKKOS_LAMBDA(const Team& team, double& part) {
        const auto tile = Kokkos::subview(tiles, team.league_rank(), Kokkos::ALL);
        for (std::size_t t = team.league_rank(); t < tile_count; t += teams) {
          if (io.read(team, tile, t * sizeof(float) * tile_values) != sluice::KernelStatus::ok)
            return;
          for (int i = team.team_rank(); i < tile_values; i += team.team_size()) part += tile(i);
        }
      },
      sum);
  const sluice::Receipt receipt = reader.finish();  // throws what the kernel met
  std::cout << receipt.bytes() << " bytes add up to " << sum << "\n";
}
