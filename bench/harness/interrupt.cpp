#include "harness/interrupt.hpp"

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace sluice::bench {
namespace {

enum class Reaction { shut_down, exit_at_once, ignore };

std::atomic<Reaction> reaction = Reaction::shut_down;
std::atomic<int> caught = 0;

void note_signal(int signal) {
  if (reaction == Reaction::exit_at_once) std::_Exit(128 + signal);
  caught = signal;
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);

  // SIGHUP stays ignored under nohup. Its handler is not reset, because one hangup may be delivered
  // twice, by the shell and by the kernel.
  struct sigaction inherited {};
  sigaction(SIGHUP, nullptr, &inherited);
  action.sa_flags = SA_RESTART;
  if (inherited.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

bool is_interrupted() { return caught != 0 && reaction != Reaction::ignore; }

void throw_if_interrupted() {
  if (is_interrupted()) throw Interrupted(caught);
}

void exit_at_interrupts() {
  reaction = Reaction::exit_at_once;
  throw_if_interrupted();
}

void pass_last_safe_point() {
  throw_if_interrupted();
  reaction = Reaction::ignore;
}

}  // namespace sluice::bench
