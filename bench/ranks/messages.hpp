#pragma once

#include <functional>
#include <string>

// The few MPI operations that the benchmark needs. A build without MPI uses no_mpi.cpp, whose
// `join` throws.
namespace sluice::bench::messages {

struct Membership {
  int rank = 0;
  int count = 1;
};

/// Called between two polls of an unfinished operation. It may throw to give up, and the process
/// must then call `abort` instead of `leave`.
using Pause = std::function<void()>;

[[nodiscard]] Membership join();
void send(int to, const std::string& text, const Pause& pause);
[[nodiscard]] std::string receive(int from, const Pause& pause);
void barrier(const Pause& pause);
void leave();
/// Ends every rank.
void abort(int exit_code);

}  // namespace sluice::bench::messages
