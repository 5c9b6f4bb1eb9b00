#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace sluice {

/// The category of an Error.
enum class ErrorKind {
  /// The call can never work as written.
  invalid_argument,
  /// This machine, build, target or memory space does not support the call. The message says why.
  unavailable,
  /// The request extends past the end of the target.
  out_of_range,
  /// The operating system or the drive reported a failure.
  io,
  /// The name now refers to a different file than the one that was opened, or a file of arrays has
  /// been modified since it was opened.
  replaced,
  /// An allocation failed, or would exceed a limit.
  out_of_memory,
  /// A CUDA, HIP or MPI call failed.
  runtime,
  /// A check found other bytes than expected, as in a damaged file of arrays.
  wrong_bytes,
  /// An NVMe controller did not answer in time, and has been disabled.
  timeout,
  /// An NVMe controller is gone or broken, and has been disabled.
  controller,
  /// `Request::cancel()` stopped the request.
  cancelled,
};

/// The exception that Sluice throws for every failure.
///
/// `what()` is a message for the user, and kind() is the category to test in code. Besides the
/// kinds that a function lists, any call that allocates can throw `out_of_memory`, and any call
/// that uses a GPU can throw `runtime`. A failure that no call is left to throw, such as one found
/// by a destructor, is printed to standard error.
class Error : public std::runtime_error {
 public:
  /// Constructs an error.
  /// @param kind The category.
  /// @param message The text that `what()` returns.
  /// @param system_error An `errno` value, or 0.
  /// @param nvme_status An NVMe status, or 0.
  Error(ErrorKind kind, const std::string& message, int system_error = 0,
        std::uint16_t nvme_status = 0)
      : std::runtime_error(message),
        kind_(kind),
        system_error_(system_error),
        nvme_status_(nvme_status) {}

  /// Returns the category of the failure.
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// Returns the `errno` value that caused the failure, or 0 if there is none.
  [[nodiscard]] int system_error() const noexcept { return system_error_; }
  /// Returns the NVMe status as 256 * (status code type) + (status code), or 0 if there is none.
  [[nodiscard]] std::uint16_t nvme_status() const noexcept { return nvme_status_; }

 private:
  ErrorKind kind_;
  int system_error_;
  std::uint16_t nvme_status_;
};

}  // namespace sluice
