// Particles that drift through a periodic box and migrate between ranks. Each rank owns a slab
// along x, and each step creates one new particle. A job with any number of ranks can resume from
// the checkpoints.
//
//   mpiexec -n 4 sluice_example_particles [STEPS]

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <sluice/mpi.hpp>
#include <sluice/sluice.hpp>
#include <string>
#include <vector>

namespace particle_example {

struct Particle {
  Kokkos::Array<double, 3> position;
  float speed;
  std::int64_t id;
};
using Particles = Kokkos::View<Particle*>;

Particle newborn(std::int64_t id) {
  return {{0, static_cast<double>(id % 8) / 8, static_cast<double>(id % 5) / 8},
          static_cast<float>(1 + id % 7) / 256,
          id};
}

void drift(const Particles& particles) {
  Kokkos::parallel_for(
      particles.extent(0), KOKKOS_LAMBDA(std::size_t i) {
        particles(i).position[0] = fmod(particles(i).position[0] + particles(i).speed, 1.0);
      });
}

// Sends each particle to the rank that owns its position. The particles pass through host memory,
// which is slow, but simple, and needs no GPU-aware MPI.
Particles migrate(const Particles& particles, const std::vector<Particle>& born, int ranks) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), particles);
  std::vector<Particle> own(host.data(), host.data() + host.size());
  own.insert(own.end(), born.begin(), born.end());
  const auto owner = [&](const Particle& one) { return static_cast<int>(one.position[0] * ranks); };
  std::ranges::stable_sort(own, {}, owner);
  std::vector<int> sent(ranks);
  std::vector<int> received(ranks);
  for (const Particle& one : own) sent[owner(one)] += sizeof one;
  MPI_Alltoall(sent.data(), 1, MPI_INT, received.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::vector<int> from(ranks + 1);
  std::vector<int> to(ranks + 1);
  std::partial_sum(sent.begin(), sent.end(), from.begin() + 1);
  std::partial_sum(received.begin(), received.end(), to.begin() + 1);
  Particles arrived("particles", to.back() / sizeof(Particle));
  const auto mirror = Kokkos::create_mirror_view(arrived);
  MPI_Alltoallv(own.data(), sent.data(), from.data(), MPI_BYTE, mirror.data(), received.data(),
                to.data(), MPI_BYTE, MPI_COMM_WORLD);
  Kokkos::deep_copy(arrived, mirror);
  return arrived;
}

void simulate(std::uint64_t steps) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const Kokkos::DefaultExecutionSpace exec;
  Particles particles("particles", 0);
  sluice::Series series("out/particles", MPI_COMM_WORLD);

  // The docs quote from here.
  sluice::Checkpoint checkpoint("run", MPI_COMM_WORLD);
  const auto add_particles = [&] {
    using sluice::concatenated, sluice::member;
    checkpoint.add("position", member(particles, &Particle::position), concatenated);
    checkpoint.add("speed", member(particles, &Particle::speed), concatenated);
    checkpoint.add("id", member(particles, &Particle::id), concatenated);
  };
  const auto take_a_share = [&](const sluice::ArrayFile& file) {
    const std::uint64_t all = file["id"].shape()[0];
    particles = Particles("particles", all * (rank + 1) / ranks - all * rank / ranks);
    add_particles();
  };
  std::uint64_t step = checkpoint.restore(exec, take_a_share).value_or(0);
  // To here.
  if (rank == 0) std::cout << "starting at step " << step << std::endl;
  while (step < steps) {
    drift(particles);
    const std::vector<Particle> born(rank == 0 ? 1 : 0, newborn(static_cast<std::int64_t>(step)));
    particles = migrate(particles, born, ranks);
    if (++step % 10 != 0) continue;
    add_particles();
    checkpoint.save(exec, step);
    series.points("position", sluice::member(particles, &Particle::position), sluice::concatenated);
    series.add("id", sluice::member(particles, &Particle::id), sluice::concatenated);
    series.write(exec, step, static_cast<double>(step));
  }
  checkpoint.wait();
  series.wait();
}

}  // namespace particle_example

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    particle_example::simulate(argc > 1 ? std::stoull(argv[1]) : 200);
  }
  MPI_Finalize();
}
