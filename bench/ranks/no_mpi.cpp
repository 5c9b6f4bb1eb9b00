#include "base/fail.hpp"
#include "ranks/messages.hpp"

namespace sluice::bench::messages {

// Joining fails. Otherwise each process would measure alone, and all would write the same result
// file.
Membership join() {
  detail::fail(ErrorKind::unavailable,
               "this is one of several ranks, and Sluice was built without MPI; install it and "
               "configure with -DSLUICE_MPI=ON");
}

// These functions are never called, since no rank can join.
void send(int /*to*/, const std::string& /*text*/, const Pause& /*pause*/) {}
std::string receive(int /*from*/, const Pause& /*pause*/) { return {}; }
void barrier(const Pause& /*pause*/) {}
void leave() {}
void abort(int /*exit_code*/) {}

}  // namespace sluice::bench::messages
