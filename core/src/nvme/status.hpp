#pragma once

#include <cstdint>
#include <string>

#include <sluice/error.hpp>

namespace sluice::detail::nvme {

/// Throws an `io` error that says `what` could not be done, and carries the status.
[[noreturn]] void fail_status(const std::string& what, std::uint16_t status);

/// Runs `work`. If a command fails with an NVMe status, returns the error message. Returns an empty
/// string on success.
template <class Work>
std::string command_error_of(const Work& work) try {
  work();
  return {};
} catch (const Error& error) {
  if (error.nvme_status() == 0) throw;
  return error.what();
}

}  // namespace sluice::detail::nvme
