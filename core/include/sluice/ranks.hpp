#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sluice::detail {

/// A message between ranks.
using Words = std::vector<std::uint64_t>;

/// The group of processes that write files together. <sluice/mpi.hpp> makes one from a
/// communicator. The collectives are called only if there are several ranks, and only on the thread
/// that calls Sluice.
struct Ranks {
  unsigned rank = 0;
  unsigned size = 1;
  /// The name of the machine that this rank runs on.
  std::string host{};
  /// An all-reduce: replaces each word by its minimum over all ranks.
  std::function<void(Words&)> minimum{};
  /// Returns the message of every rank on rank 0, and an empty list on the other ranks.
  std::function<std::vector<Words>(const Words&)> gather{};
  /// Rank 0 passes one message per rank. Returns this rank's message.
  std::function<Words(const std::vector<Words>&)> scatter{};
  /// Copies the message of `root` to all ranks.
  std::function<void(Words&, unsigned root)> broadcast{};
};

/// Makes `Ranks` from a communicator. <sluice/mpi.hpp> specializes this for `MPI_Comm`.
template <class Communicator>
struct RanksOf;

template <>
struct RanksOf<Ranks> {
  static Ranks make(Ranks ranks) { return ranks; }
};

template <class Type>
concept Communicator = requires {
  &RanksOf<Type>::make;
};

}  // namespace sluice::detail
