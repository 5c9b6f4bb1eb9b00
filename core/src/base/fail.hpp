#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <new>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include <sluice/error.hpp>

namespace sluice::detail {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws an `Error` whose message ends with the description of the errno `code`.
template <class... Args>
[[noreturn]] void fail_system(ErrorKind kind, int code, fmt::format_string<Args...> format,
                              Args&&... args) {
  throw Error(kind,
              fmt::format(format, std::forward<Args>(args)...) + ": " +
                  std::generic_category().message(code),
              code);
}

inline void require_at_most(const char* what, std::uint64_t value, std::uint64_t limit) {
  if (value > limit)
    fail(ErrorKind::invalid_argument, "{} is {}, above the limit of {}", what, value, limit);
}

/// Prints a failure that cannot be thrown, as in a destructor, and would otherwise go unnoticed.
inline void print_warning(const std::string& what) noexcept {
  std::fprintf(stderr, "sluice: %s\n", what.c_str());
}

/// Runs a public call, and turns what the standard library throws into an `Error`.
template <class Call>
auto translate_exceptions(const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::out_of_memory, "the process is out of memory", ENOMEM);
  } catch (const std::system_error& error) {
    throw Error(ErrorKind::io, error.what(), error.code().value());
  }
}

/// Returns a deep copy of `error`. Ordinary copies share their message through a reference count
/// that ThreadSanitizer cannot see.
inline Error deep_copy_of(const Error& error) {
  return {error.kind(), error.what(), error.system_error(), error.nvme_status()};
}

/// Returns the exception that is being handled, as an `Error` that can be passed to another thread.
inline Error current_error() noexcept {
  try {
    translate_exceptions([] { throw; });
  } catch (const Error& error) {
    return deep_copy_of(error);
  } catch (const std::exception& error) {
    return {ErrorKind::io, error.what()};
  }
  std::terminate();
}

inline Error cancellation() { return {ErrorKind::cancelled, "the request was cancelled"}; }

/// Runs `attempt`. If it throws `unavailable`, returns the message. Other errors propagate.
template <class Attempt>
std::optional<std::string> unavailable_reason(const Attempt& attempt) {
  try {
    attempt();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unavailable) throw;
    return error.what();
  }
}

}  // namespace sluice::detail
