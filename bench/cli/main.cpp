#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <new>

#include "base/fail.hpp"
#include "cli/commands.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "kernels/kokkos_runtime.hpp"

namespace {

/// Opens /dev/null on each standard descriptor that is closed. Otherwise a file could get that
/// descriptor, and receive the program's output.
void fill_standard_descriptors() {
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open returns the lowest free descriptor, which is `standard`.
    if (fcntl(standard, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
      sluice::detail::fail_system(sluice::ErrorKind::io, errno, "cannot open /dev/null");
  }
}

int run_and_report(int argc, char** argv) {
  using namespace sluice;
  using namespace sluice::bench;
  try {
    fill_standard_descriptors();
    choose_one_kokkos_tool();
    const ExitCode code = run_command_line(argc, argv);
    const bool is_printed = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    // Report an interrupt before a write error, since a hangup causes both.
    throw_if_interrupted();
    if (!is_printed) detail::fail(ErrorKind::io, "cannot write to standard output");
    return code;
  } catch (const JobEnded&) {
    return done;
  } catch (const Interrupted& interrupted) {
    say("sluice: interrupted");
    return 128 + interrupted.signal();
  } catch (const Error& error) {
    const bool is_unavailable = error.kind() == ErrorKind::unavailable;
    say("sluice: {}{}", is_unavailable ? "unavailable: " : "", error.what());
    if (is_unavailable) return unavailable;
    return error.kind() == ErrorKind::invalid_argument ? bad_usage : failed;
  } catch (const std::bad_alloc&) {
    std::fputs("sluice: out of memory\n", stderr);
    return failed;
  } catch (const std::exception& error) {
    say("sluice: {}", error.what());
    return failed;
  }
}

}  // namespace

int main(int argc, char** argv) {
  sluice::bench::catch_interrupts();
  // Ignore these signals, so that a closed pipe and a file size limit become errors with a message.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  const int code = run_and_report(argc, argv);
  std::fflush(stdout);
  sluice::bench::Ranks::of_this_process().leave(code);
  return code;
}
