#pragma once

#include <stdexcept>

namespace sluice::bench {

/// Thrown at the next safe point after SIGINT or SIGTERM.
class Interrupted : public std::runtime_error {
 public:
  explicit Interrupted(int signal) : std::runtime_error("interrupted"), signal_(signal) {}
  [[nodiscard]] int signal() const { return signal_; }

 private:
  int signal_;
};

/// The first signal asks the program to wind up; a second of the same kind ends it at once.
void catch_interrupts();
[[nodiscard]] bool is_interrupted();
void throw_if_interrupted();

}  // namespace sluice::bench
