#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sluice::detail {

/// What ranks send each other.
using Words = std::vector<std::uint64_t>;

/// The processes that write files together. <sluice/mpi.hpp> makes this of a communicator. The
/// collectives are called only if there are several ranks, and only on the program's own thread.
struct Ranks {
  unsigned rank = 0;
  unsigned size = 1;
  /// The name of the machine that this rank runs on.
  std::string host{};
  /// Replaces each word by the smallest that any rank has in its place.
  std::function<void(Words&)> minimum{};
  /// Rank 0 gets the words of each rank. The others get nothing.
  std::function<std::vector<Words>(const Words&)> gather{};
  /// Rank 0 gives words for each rank, and each gets its own.
  std::function<Words(const std::vector<Words>&)> scatter{};
  /// All ranks get the words of `root`.
  std::function<void(Words&, unsigned root)> broadcast{};
};

/// <sluice/mpi.hpp> specializes it.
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
