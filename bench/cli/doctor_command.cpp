#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include <sluice/error.hpp>

#include "base/descriptor.hpp"
#include "cli/commands.hpp"
#include "doctor/print/report.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"

namespace sluice::bench {
namespace {

/// Stops CUDA from creating its cache folder, unless the user has set the variable.
void keep_vendors_from_leaving_files() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet
  setenv("CUDA_CACHE_DISABLE", "1", 0);
}

/// Redirects standard output to standard error for its lifetime, so that what a vendor's library
/// prints stays out of the report.
class StdoutRedirect {
 public:
  StdoutRedirect() {
    if (saved_) dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  StdoutRedirect(const StdoutRedirect&) = delete;
  StdoutRedirect& operator=(const StdoutRedirect&) = delete;
  ~StdoutRedirect() {
    std::fflush(stdout);
    if (saved_) dup2(saved_.get(), STDOUT_FILENO);
  }

 private:
  detail::Descriptor saved_{fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
};

doctor::Examination examine_quietly(const DoctorArguments& arguments) {
  const StdoutRedirect redirect;
  keep_vendors_from_leaving_files();
  try {
    return doctor::examine(arguments.target, arguments.record);
  } catch (const Error& error) {
    throw Error(error.kind(), doctor::sanitized(error.what()));
  }
}

}  // namespace

ExitCode run_doctor(const DoctorArguments& arguments) {
  const doctor::Examination seen = examine_quietly(arguments);
  // A probe that was interrupted would be reported as broken.
  throw_if_interrupted();
  const doctor::Checks checks = doctor::judge(seen);
  std::fputs((arguments.json ? doctor::json_report : doctor::text_report)(seen, checks).c_str(),
             stdout);
  std::fflush(stdout);
  const auto failure = std::find_if(checks.begin(), checks.end(), [](const doctor::Check& check) {
    return check.verdict.status == doctor::Status::failed;
  });
  if (failure != checks.end()) {
    say("sluice: {}", doctor::sanitized(failure->verdict.detail));
    return failed;
  }
  if (seen.target.open.worked()) return done;
  throw Error(ErrorKind::unavailable, doctor::sanitized(seen.target.open.error));
}

}  // namespace sluice::bench
