#pragma once

// One kernel that carries out a list of jobs, so that the tests need few compiled kernels.

#include <Kokkos_Core.hpp>
#include <vector>

#include <sluice/sluice.hpp>

#include "support/files.hpp"

namespace sluice::test {

struct Job {
  /// The offset from the start of the reader's View.
  std::int64_t place = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
};

enum class Style {
  /// A team takes one job.
  whole,
  /// Each thread takes one job.
  each,
  /// A team submits three jobs in sequence, and waits for them out of order.
  tickets,
  /// Each thread submits one job, and then waits.
  ticket_each,
  forgets_to_wait,
};

struct Launch {
  Style style = Style::whole;
  bool writes = false;
  /// 0 means the maximum that Kokkos allows.
  int threads = 0;
  int lanes = 1;
};

template <class Exec>
struct JobKernel {
  using Team = typename Kokkos::TeamPolicy<Exec>::member_type;
  using Tile = Kokkos::View<char*, Kokkos::AnonymousSpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

  KernelIo io;
  char* memory;
  Launch launch;
  Kokkos::View<Job*, Exec> jobs;
  Kokkos::View<KernelStatus*, Exec> statuses;
  /// Each job's last byte, as read right after the call by a thread that did not issue the job.
  Kokkos::View<char*, Exec> last_bytes;

  KOKKOS_FUNCTION Job job(std::size_t index) const {
    return index < jobs.size() ? jobs(index) : Job{};
  }
  KOKKOS_FUNCTION Tile tile(const Job& of) const { return Tile(memory + of.place, of.size); }

  KOKKOS_FUNCTION void report(std::size_t index, KernelStatus status) const {
    if (index >= jobs.size()) return;
    statuses(index) = status;
    if (status == KernelStatus::ok && jobs(index).size > 0)
      last_bytes(index) = tile(jobs(index))(jobs(index).size - 1);
  }

  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const bool is_last = team.team_rank() == team.team_size() - 1;
    const std::size_t number = team.league_rank();
    if (launch.style == Style::whole) {
      const Job own = job(number);
      const KernelStatus status = launch.writes ? io.write(team, tile(own), own.offset)
                                                : io.read(team, tile(own), own.offset);
      if (is_last) report(number, status);
    } else if (launch.style == Style::tickets) {
      Kokkos::Array<KernelTicket, 3> tickets;
      for (int i = 0; i < 3; ++i) {
        const Job own = job(3 * number + i);
        tickets[i] = launch.writes ? io.submit_write(team, tile(own), own.offset)
                                   : io.submit_read(team, tile(own), own.offset);
      }
      for (int i = 1; i < 4; ++i) {
        const KernelStatus status = io.wait(team, tickets[i % 3]);
        if (is_last) report(3 * number + i % 3, status);
      }
    } else {
      const std::size_t first = number * team.team_size();
      const Job own = job(first + team.team_rank());
      KernelStatus status = KernelStatus::ok;
      if (launch.style == Style::each) {
        status = launch.writes ? io.write_each(team, tile(own), own.offset)
                               : io.read_each(team, tile(own), own.offset);
      } else {
        KernelTicket ticket = launch.writes ? io.submit_write_each(team, tile(own), own.offset)
                                            : io.submit_read_each(team, tile(own), own.offset);
        if (launch.style == Style::forgets_to_wait) return;
        status = io.wait(team, ticket);
      }
      report(first + team.team_size() - 1 - team.team_rank(), status);
    }
  }
};

template <class Value>
using OnHost = Kokkos::View<Value*, Kokkos::HostSpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

struct Outcome {
  std::vector<KernelStatus> statuses;
  Bytes last_bytes;
};

template <class Exec>
int most_threads(const JobKernel<Exec>& kernel) {
  return Kokkos::TeamPolicy<Exec>(1, 1, kernel.launch.lanes)
      .team_size_max(kernel, Kokkos::ParallelForTag());
}

/// The team size is clamped to the maximum that Kokkos allows.
template <class Exec>
Outcome run_jobs(const KernelIo& io, char* memory, std::vector<Job> jobs, Launch launch) {
  const std::size_t count = jobs.size();
  const JobKernel<Exec> kernel{io,
                               memory,
                               launch,
                               Kokkos::View<Job*, Exec>("jobs", count),
                               Kokkos::View<KernelStatus*, Exec>("statuses", count),
                               Kokkos::View<char*, Exec>("last", count)};
  Kokkos::deep_copy(kernel.jobs, OnHost<Job>(jobs.data(), count));
  const int threads =
      launch.threads == 0 ? most_threads(kernel) : std::min(launch.threads, most_threads(kernel));
  const std::size_t per_team = launch.style == Style::whole     ? 1
                               : launch.style == Style::tickets ? 3
                                                                : threads;
  Kokkos::parallel_for("jobs",
                       Kokkos::TeamPolicy<Exec>(static_cast<int>((count + per_team - 1) / per_team),
                                                threads, launch.lanes),
                       kernel);
  Outcome outcome{std::vector<KernelStatus>(count), Bytes(count, 0)};
  Kokkos::deep_copy(OnHost<KernelStatus>(outcome.statuses.data(), count), kernel.statuses);
  Kokkos::deep_copy(OnHost<char>(outcome.last_bytes.data(), count), kernel.last_bytes);
  return outcome;
}

template <class Memory>
Kokkos::View<char*, Memory> view_with(const Bytes& bytes) {
  auto view = aligned_view<char, Memory>("memory", bytes.size());
  Kokkos::deep_copy(view, OnHost<const char>(bytes.data(), bytes.size()));
  return view;
}

template <class View>
Bytes bytes_in(const View& view) {
  Bytes bytes(view.size(), 0);
  Kokkos::deep_copy(OnHost<char>(bytes.data(), bytes.size()), view);
  return bytes;
}

/// Returns consecutive jobs that are `gap` bytes apart, both in memory and on the target.
inline std::vector<Job> in_a_row(const std::vector<std::uint64_t>& sizes, Job first,
                                 std::uint64_t gap) {
  std::vector<Job> jobs;
  for (const std::uint64_t size : sizes) {
    jobs.push_back({first.place, size, first.offset});
    first.place += static_cast<std::int64_t>(size + gap);
    first.offset += size + gap;
  }
  return jobs;
}

inline std::vector<std::uint64_t> one_to_48_pages() {
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t pages = 1; pages <= 48; ++pages) sizes.push_back(pages * 4096);
  return sizes;
}

/// Runs the jobs, and compares every byte of the memory and the target with a model. `stored` is
/// the model of the target, and `read_back` returns the target's real bytes.
template <class Exec, class Memory>
Receipt expect_jobs_done(const Storage& storage, Bytes& stored,
                         const std::function<Bytes()>& read_back, const std::vector<Job>& jobs,
                         Launch launch, const KernelOptions& options = {}) {
  static unsigned seed = 100;
  Bytes expected =
      random_bytes(static_cast<std::size_t>(jobs.back().place) + jobs.back().size + 5000, ++seed);
  const auto memory = view_with<Memory>(expected);
  KernelReader reader(Exec(), storage, memory, options);
  const Outcome outcome = run_jobs<Exec>(reader.handle(), memory.data(), jobs, launch);
  const Receipt receipt = reader.finish();

  std::uint64_t total = 0;
  Bytes last_bytes;
  for (const Job& job : jobs) {
    const auto place = static_cast<std::size_t>(job.place);
    launch.writes ? stored.replace(job.offset, job.size, expected, place, job.size)
                  : expected.replace(place, job.size, stored, job.offset, job.size);
    last_bytes += job.size > 0 ? expected[place + job.size - 1] : '\0';
    total += job.size;
  }
  EXPECT_EQ(outcome.statuses, std::vector(jobs.size(), KernelStatus::ok));
  EXPECT_TRUE(same_bytes(outcome.last_bytes, last_bytes)) << "as the kernel itself saw them";
  EXPECT_TRUE(same_bytes(bytes_in(memory), expected));
  if (launch.writes) {
    EXPECT_TRUE(same_bytes(read_back(), stored));
  }
  EXPECT_EQ(receipt.bytes(), total);
  return receipt;
}

}  // namespace sluice::test
