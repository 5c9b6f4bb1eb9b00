#pragma once

#include <stdexcept>

namespace sluice::bench {

/// Thrown at the next safe point after SIGINT, SIGTERM or SIGHUP.
class Interrupted : public std::runtime_error {
 public:
  explicit Interrupted(int signal) : std::runtime_error("interrupted"), signal_(signal) {}
  [[nodiscard]] int signal() const { return signal_; }

 private:
  int signal_;
};

/// Installs the signal handlers. The first signal requests a clean shutdown. A second SIGINT or
/// SIGTERM ends the program at once.
void catch_interrupts();
[[nodiscard]] bool is_interrupted();
void throw_if_interrupted();

/// Makes a signal end the program at once. For commands that need no cleanup and may block on a
/// pipe.
void exit_at_interrupts();
/// Call this just before a step that cannot be undone. It throws if a signal has arrived. Later
/// signals are ignored, so that the exit code tells whether the step was taken.
void pass_last_safe_point();

}  // namespace sluice::bench
