// Every wait here polls, so that an unresponsive rank cannot block the others forever. MPI's
// default error handler ends the job, so there is no status to check.

#include <mpi.h>

#include "ranks/messages.hpp"

namespace sluice::bench::messages {
namespace {

void complete(MPI_Request request, const Pause& pause) {
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) pause();
}

}  // namespace

Membership join() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  Membership own;
  MPI_Comm_rank(MPI_COMM_WORLD, &own.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &own.count);
  return own;
}

void send(int to, const std::string& text, const Pause& pause) {
  MPI_Request request{};
  MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_CHAR, to, 0, MPI_COMM_WORLD, &request);
  complete(request, pause);
}

std::string receive(int from, const Pause& pause) {
  MPI_Status status{};
  for (int found = 0; MPI_Iprobe(from, 0, MPI_COMM_WORLD, &found, &status), found == 0;) pause();
  int size = 0;
  MPI_Get_count(&status, MPI_CHAR, &size);
  std::string text(static_cast<std::size_t>(size), '\0');
  MPI_Request request{};
  MPI_Irecv(text.data(), size, MPI_CHAR, from, 0, MPI_COMM_WORLD, &request);
  complete(request, pause);
  return text;
}

void barrier(const Pause& pause) {
  MPI_Request request{};
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  complete(request, pause);
}

void leave() { MPI_Finalize(); }

void abort(int exit_code) { MPI_Abort(MPI_COMM_WORLD, exit_code); }

}  // namespace sluice::bench::messages
