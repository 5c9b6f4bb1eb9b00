#pragma once

// The few kernels that the tests of `CachedArray` need.

#include <Kokkos_Core.hpp>
#include <vector>

#include <sluice/sluice.hpp>

#include "support/files.hpp"

namespace sluice::test {

using Places64 = std::vector<std::uint64_t>;

enum class Gathering {
  /// Each thread of a range indexes one value after another.
  by_value,
  /// Each thread copies a row.
  by_thread,
  /// Each thread copies a row through its stack, in one of two branches.
  by_thread_through_its_stack,
  by_team,
};

template <class Exec, class Value>
struct GatherKernel {
  using Team = typename Kokkos::TeamPolicy<Exec>::member_type;

  KOKKOS_FUNCTION void operator()(std::size_t row) const {
    const std::size_t length = rows.extent(1);
    if (how == Gathering::by_value) {
      for (std::size_t i = 0; i < length; ++i) rows(row, i) = values(firsts(row) + i);
      statuses(row) = values.status();
    } else if (how == Gathering::by_thread || row % 3 == 0) {
      statuses(row) = values.read(Kokkos::subview(rows, row, Kokkos::ALL), firsts(row));
    } else {
      constexpr std::size_t room = 72;
      alignas(16) Kokkos::Array<Value, room> own{};
      for (std::size_t done = 0; done < length; done += room) {
        const std::size_t count = length - done < room ? length - done : room;
        statuses(row) = values.read(own.data(), firsts(row) + done, count);
        for (std::size_t i = 0; i < count; ++i) rows(row, done + i) = own[i];
      }
    }
  }

  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const int row = team.league_rank();
    const KernelStatus status =
        values.read(team, Kokkos::subview(rows, row, Kokkos::ALL), firsts(row));
    if (team.team_rank() == team.team_size() - 1) statuses(row) = status;
  }

  CachedValues<Value> values;
  Gathering how;
  Kokkos::View<std::uint64_t*, Exec> firsts;
  Kokkos::View<Value**, Kokkos::LayoutRight, Exec> rows;
  Kokkos::View<KernelStatus*, Exec> statuses;
};

struct Gathered {
  Bytes rows;
  std::vector<KernelStatus> statuses;
};

/// Gathers a row of `length` values from each index in `firsts`. A team has up to `threads`
/// threads, with `lanes` vector lanes each.
template <class Exec, class Value>
Gathered gather(const CachedValues<Value>& values, const Places64& firsts, std::size_t length,
                Gathering how = Gathering::by_thread, int threads = 33, int lanes = 1) {
  using Host = Kokkos::HostSpace;
  const GatherKernel<Exec, Value> kernel{
      values, how, Kokkos::View<std::uint64_t*, Exec>("firsts", firsts.size()),
      Kokkos::View<Value**, Kokkos::LayoutRight, Exec>("rows", firsts.size(), length),
      Kokkos::View<KernelStatus*, Exec>("statuses", firsts.size())};
  Kokkos::deep_copy(kernel.firsts,
                    Kokkos::View<const std::uint64_t*, Host>(firsts.data(), firsts.size()));
  if (how == Gathering::by_team) {
    const auto league = static_cast<int>(firsts.size());
    const int most =
        Kokkos::TeamPolicy<Exec>(league, 1, lanes).team_size_max(kernel, Kokkos::ParallelForTag());
    Kokkos::parallel_for("gather", Kokkos::TeamPolicy<Exec>(league, std::min(threads, most), lanes),
                         kernel);
  } else {
    Kokkos::parallel_for("gather", Kokkos::RangePolicy<Exec>(0, firsts.size()), kernel);
  }
  const auto rows = Kokkos::create_mirror_view_and_copy(Host(), kernel.rows);
  const auto statuses = Kokkos::create_mirror_view_and_copy(Host(), kernel.statuses);
  return {Bytes(reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(Value)),
          {statuses.data(), statuses.data() + statuses.size()}};
}

template <class Exec, class Value, class Row>
void read_one_row(const CachedValues<Value>& values, const Row& row) {
  Kokkos::parallel_for(
      "one row", Kokkos::RangePolicy<Exec>(0, 1),
      KOKKOS_LAMBDA(int) { (void)values.read(row, 0); });
}

}  // namespace sluice::test
