#pragma once

// Lets a `Checkpoint` take a communicator. The program links MPI; the library does not.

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
    require(MPI_Comm_rank(communicator, &rank));
    return {static_cast<unsigned>(rank),
            [communicator](const std::string& own) { return exchange(communicator, own); }};
  }

 private:
  static void require(int status) {
    if (status != MPI_SUCCESS)
      throw Error(ErrorKind::runtime, "MPI has failed with the code " + std::to_string(status));
  }

  static std::vector<std::string> exchange(MPI_Comm communicator, const std::string& own) {
    int count = 0;
    require(MPI_Comm_size(communicator, &count));
    const std::uint64_t own_size = own.size();
    std::vector<std::uint64_t> wide_sizes(count);
    require(MPI_Allgather(&own_size, 1, MPI_UINT64_T, wide_sizes.data(), 1, MPI_UINT64_T,
                          communicator));
    std::vector<int> sizes;
    std::vector<int> starts;
    std::uint64_t total = 0;
    for (const std::uint64_t size : wide_sizes) {
      starts.push_back(static_cast<int>(total));
      sizes.push_back(static_cast<int>(size));
      total += size;
    }
    if (total > INT_MAX)
      throw Error(ErrorKind::invalid_argument, "there are too many arrays for so many ranks");
    std::string joined(total, '\0');
    require(MPI_Allgatherv(own.data(), static_cast<int>(own_size), MPI_BYTE, joined.data(),
                           sizes.data(), starts.data(), MPI_BYTE, communicator));
    std::vector<std::string> all(count);
    for (int rank = 0; rank < count; ++rank) all[rank] = joined.substr(starts[rank], sizes[rank]);
    return all;
  }
};

}  // namespace sluice::detail
