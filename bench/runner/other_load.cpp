#include "runner/other_load.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <fstream>

namespace sluice::bench {
namespace {

cpu_set_t usable_cpu_set() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  return cpus;
}

}  // namespace

double process_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

double OtherLoad::seconds_so_far() {
  const cpu_set_t cpus = usable_cpu_set();
  std::ifstream counts("/proc/stat");
  double ticks = 0;
  for (std::string line; std::getline(counts, line) && line.starts_with("cpu");) {
    unsigned cpu = 0;
    double user = 0;
    double nice = 0;
    double system = 0;
    double stolen = 0;
    // Interrupt time is left out, since most interrupts come from the benchmark's own drive.
    if (line[3] != ' ' &&
        std::sscanf(line.c_str(), "cpu%u %lf %lf %lf %*f %*f %*f %*f %lf", &cpu, &user, &nice,
                    &system, &stolen) == 5 &&
        CPU_ISSET(cpu, &cpus))
      ticks += user + nice + system + stolen;
  }
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK)) - process_cpu_seconds();
}

std::optional<std::string> OtherLoad::disturbance() const {
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const cpu_set_t cpus = usable_cpu_set();
  const double cores = (seconds_so_far() - before_) / seconds;
  // Linux counts CPU time in ticks, and a short run has too few ticks for an estimate.
  if (seconds < 0.5 || cores < std::max(0.5, 0.1 * CPU_COUNT(&cpus))) return std::nullopt;
  return fmt::format("others used {:.1f} of its {} CPUs", cores, CPU_COUNT(&cpus));
}

}  // namespace sluice::bench
