#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace sluice {

enum class ErrorKind {
  invalid_argument,  ///< the call can never work as written
  unavailable,       ///< this machine, target or space cannot do it; the message says why
  out_of_range,      ///< the request runs past the end of the target
  io,                ///< the operating system or the drive reported a failure
  replaced,          ///< the name now belongs to another file than the one that was opened
  out_of_memory,
  runtime,      ///< a CUDA or HIP call failed
  wrong_bytes,  ///< a check found other bytes than were expected
  timeout,      ///< an NVMe controller did not answer in time, and has been disabled
  controller,   ///< an NVMe controller is gone or broken, and has been disabled
  cancelled,    ///< `Request::cancel` has stopped it
};

/// Every failure in Sluice. `what()` is a full sentence for the user.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, int system_error = 0,
        std::uint16_t nvme_status = 0)
      : std::runtime_error(message),
        kind_(kind),
        system_error_(system_error),
        nvme_status_(nvme_status) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// The errno behind the failure, or 0.
  [[nodiscard]] int system_error() const noexcept { return system_error_; }
  /// The controller's status code type times 256 plus its status code, or 0.
  [[nodiscard]] std::uint16_t nvme_status() const noexcept { return nvme_status_; }

 private:
  ErrorKind kind_;
  int system_error_;
  std::uint16_t nvme_status_;
};

}  // namespace sluice
