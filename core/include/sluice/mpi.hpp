#pragma once

// Lets `ArrayWriter`, `Checkpoint`, `Series` and their counterparts for spans take an `MPI_Comm`.
// The program must link MPI, because the library does not.

#include <sluice/language.hpp>

#include <mpi.h>

#include <climits>
#include <string>
#include <vector>

#include <sluice/error.hpp>
#include <sluice/saving.hpp>

namespace sluice::detail {

template <>
struct RanksOf<MPI_Comm> {
  static Ranks make(MPI_Comm communicator) {
    int rank = 0;
    int size = 0;
    int length = 0;
    std::string host(MPI_MAX_PROCESSOR_NAME, '\0');
    require(MPI_Comm_rank(communicator, &rank));
    require(MPI_Comm_size(communicator, &size));
    require(MPI_Get_processor_name(host.data(), &length));
    // Only rank 0 needs a list with an entry per rank.
    const int listed = rank == 0 ? size : 0;
    return {static_cast<unsigned>(rank),
            static_cast<unsigned>(size),
            host.substr(0, length),
            [=](Words& words) { minimum(communicator, words); },
            [=](const Words& own) { return gather(communicator, listed, own); },
            [=](const std::vector<Words>& all) { return scatter(communicator, all); },
            [=](Words& words, unsigned root) {
              broadcast(communicator, words, static_cast<int>(root));
            }};
  }

 private:
  static void require(int status) {
    if (status != MPI_SUCCESS)
      throw Error(ErrorKind::runtime, "MPI has failed with the code " + std::to_string(status));
  }

  static int count_of(std::size_t words) {
    if (words > INT_MAX)
      throw Error(ErrorKind::invalid_argument, "there are too many arrays for so many ranks");
    return static_cast<int>(words);
  }

  // Some MPI libraries compare unsigned numbers as signed ones. Flipping the sign bit makes the
  // signed comparison give the unsigned order.
  static void minimum(MPI_Comm communicator, Words& words) {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63;
    for (std::uint64_t& word : words) word ^= sign;
    require(MPI_Allreduce(MPI_IN_PLACE, words.data(), count_of(words.size()), MPI_INT64_T, MPI_MIN,
                          communicator));
    for (std::uint64_t& word : words) word ^= sign;
  }

  static std::vector<Words> gather(MPI_Comm communicator, int listed, const Words& own) {
    const int own_count = count_of(own.size());
    std::vector<int> counts(listed);
    require(MPI_Gather(&own_count, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, communicator));
    std::vector<int> starts{0};
    for (const int count : counts)
      starts.push_back(count_of(std::size_t{0} + starts.back() + count));
    Words joined(starts.back());
    require(MPI_Gatherv(own.data(), own_count, MPI_UINT64_T, joined.data(), counts.data(),
                        starts.data(), MPI_UINT64_T, 0, communicator));
    std::vector<Words> all(listed);
    for (int rank = 0; rank < listed; ++rank)
      all[rank].assign(joined.begin() + starts[rank], joined.begin() + starts[rank + 1]);
    return all;
  }

  static Words scatter(MPI_Comm communicator, const std::vector<Words>& all) {
    std::vector<int> counts;
    std::vector<int> starts;
    Words joined;
    for (const Words& words : all) {
      starts.push_back(count_of(joined.size()));
      counts.push_back(count_of(words.size()));
      joined.insert(joined.end(), words.begin(), words.end());
    }
    int own_count = 0;
    require(MPI_Scatter(counts.data(), 1, MPI_INT, &own_count, 1, MPI_INT, 0, communicator));
    Words own(own_count);
    require(MPI_Scatterv(joined.data(), counts.data(), starts.data(), MPI_UINT64_T, own.data(),
                         own_count, MPI_UINT64_T, 0, communicator));
    return own;
  }

  static void broadcast(MPI_Comm communicator, Words& words, int root) {
    std::uint64_t count = words.size();
    require(MPI_Bcast(&count, 1, MPI_UINT64_T, root, communicator));
    words.resize(count);
    require(MPI_Bcast(words.data(), count_of(count), MPI_UINT64_T, root, communicator));
  }
};

}  // namespace sluice::detail
