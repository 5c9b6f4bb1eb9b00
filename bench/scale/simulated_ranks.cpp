// Saves and restores a checkpoint of ten arrays on a cube of simulated ranks, which are threads. It
// prints how long rank 0 takes to lay out the file, and the last rank's collectives, read calls and
// received bytes.

#include <fmt/core.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <fstream>
#include <mutex>
#include <numeric>

#include <sluice/saving.hpp>

#include "checkpoint/scratch_folder.hpp"
#include "scale/thread_ranks.hpp"

namespace sluice::bench {
namespace {

using Clock = std::chrono::steady_clock;

struct Settings {
  std::string folder;
  unsigned side = 4;
  bool is_uneven = false;
  bool compresses = false;
  unsigned ranks_per_host = 0;
};

/// The number of read system calls that this thread has made.
std::uint64_t read_calls() {
  std::ifstream counts("/proc/thread-self/io");
  std::uint64_t count = 0;
  for (std::string name; counts >> name >> count && name != "syscr:";) {
  }
  return count;
}

/// Times rank 0's work on the file layout, which runs between a `gather` and the next `scatter`
/// while all other ranks wait.
detail::Ranks timing_layout(detail::Ranks ranks, Clock::time_point& gathered,
                            Clock::duration& taken) {
  ranks.gather = [&gathered, gather = ranks.gather](const detail::Words& own) {
    auto all = gather(own);
    // Wait until the other threads are asleep again, so that they do not share the CPU with rank 0.
    if (!all.empty()) std::this_thread::sleep_for(std::chrono::microseconds(200) * all.size());
    gathered = Clock::now();
    return all;
  };
  ranks.scatter = [&gathered, &taken,
                   scatter = ranks.scatter](const std::vector<detail::Words>& all) {
    taken = Clock::now() - gathered;
    return scatter(all);
  };
  return ranks;
}

void run_rank(const Settings& settings, const std::string& folder, const detail::Ranks& own) {
  constexpr std::size_t arrays = 10;
  const std::uint64_t length = 8 * settings.side + (settings.is_uneven ? settings.side / 2 : 0);
  Placement placement{{length, length, length}, {}};
  Indices extents;
  for (unsigned axis = 0, rest = own.rank; axis < 3; ++axis, rest /= settings.side) {
    placement.start.push_back(length * (rest % settings.side) / settings.side);
    extents.push_back(length * (rest % settings.side + 1) / settings.side - placement.start.back());
  }
  const std::size_t count = extents[0] * extents[1] * extents[2];
  std::vector<float> values(arrays * count);
  // Only one rank runs at a time. Thousands of threads that all wait for their writes would take
  // the CPU away from those writes.
  static std::mutex turn;
  std::unique_lock own_turn(turn);
  const auto out_of_turn = [&](const std::function<void()>& collective) {
    own_turn.unlock();
    collective();
    own_turn.lock();
  };
  Traffic traffic;
  Clock::time_point gathered;
  Clock::duration taken{};
  SpanCheckpoint checkpoint(folder,
                            timing_layout(counted(own, traffic, out_of_turn), gathered, taken),
                            {.compress = settings.compresses,
                             .files = settings.ranks_per_host > 0 ? Files::per_host : Files::one});
  for (std::size_t array = 0; array < arrays; ++array)
    checkpoint.add(fmt::format("u{}", array), {&values[array * count], Space::host, extents},
                   placement);
  const auto report = [&](const char* call, std::uint64_t reads) {
    if (own.rank == 0)
      fmt::print("{}: rank 0 takes {:.1f} ms\n", call,
                 std::chrono::duration<double, std::milli>(taken).count());
    if (own.rank + 1 < own.size) return;
    fmt::print("{}: the last rank makes {} collectives and {} read calls, and receives {} bytes\n",
               call, traffic.collectives, reads, traffic.received_bytes);
  };
  for (std::uint64_t step = 1; step <= 3; ++step) {
    std::iota(values.begin(), values.end(), static_cast<float>(own.rank + step));
    traffic = {};
    const std::uint64_t before = read_calls();
    checkpoint.save({}, step);
    report(step == 1 ? "first save" : "later save", read_calls() - before);
    checkpoint.wait();
  }
  const std::vector<float> saved = values;
  std::ranges::fill(values, -1.F);
  traffic = {};
  const std::uint64_t before = read_calls();
  if (checkpoint.restore({}) != 3 || values != saved)
    throw std::runtime_error("wrong values were restored");
  report("restore", read_calls() - before);
}

}  // namespace
}  // namespace sluice::bench

int main(int argc, char** argv) try {
  sluice::bench::Settings settings;
  CLI::App app(
      "Saves and restores ten arrays on simulated ranks, each with a box of 8 x 8 x 8 floats.");
  app.add_option("folder", settings.folder, "where the files go")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--side", settings.side, "the ranks along each axis")->check(CLI::Range(2, 32));
  app.add_flag("--uneven", settings.is_uneven, "boxes of 8 or 9 values along each axis");
  app.add_flag("--compress", settings.compresses);
  app.add_option("--ranks-per-host", settings.ranks_per_host, "use Files::per_host");
  CLI11_PARSE(app, argc, argv);
  // All ranks' files are open in this one process.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const sluice::bench::ScratchFolder scratch(settings.folder);
  const unsigned ranks = settings.side * settings.side * settings.side;
  fmt::print("{} simulated ranks\n", ranks);
  sluice::bench::on_thread_ranks(
      ranks, [&](const auto& own) { run_rank(settings, scratch.path() / "run", own); },
      settings.ranks_per_host > 0 ? std::max(ranks / settings.ranks_per_host, 1U) : 1);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
