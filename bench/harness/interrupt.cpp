#include "harness/interrupt.hpp"

#include <atomic>
#include <csignal>

namespace sluice::bench {
namespace {

std::atomic<int> caught = 0;

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int signal) { caught = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool is_interrupted() { return caught != 0; }

void throw_if_interrupted() {
  if (is_interrupted()) throw Interrupted(caught);
}

}  // namespace sluice::bench
