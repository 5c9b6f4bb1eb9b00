#pragma once

#include <hdf5.h>

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/descriptor.hpp"
#include "base/fail.hpp"

// libhdf5 is not thread-safe, and the program may be using it too. So Sluice calls libhdf5 only on
// a caller's thread.
namespace sluice::detail::hdf5 {

/// Must surround every use of libhdf5. It serializes Sluice's callers and turns off libhdf5's error
/// printing.
class Scope {
 public:
  Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  StdioReservation taken_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  bool has_silenced_ = false;
};

/// libhdf5's report of a failed call. The code that catches it has the context to turn it into an
/// `Error`.
struct Failure {
  std::string cause;
  int system_error;
};

/// Throws a `Failure`, or the error that a callback has passed to `throw_from_next_failure`.
[[noreturn]] void throw_failure();
/// Stores a callback's error for `throw_failure`, since no exception may propagate through libhdf5.
void throw_from_next_failure(const Error& error);

template <class Result>
Result ok(Result result) {
  if (result < 0) throw_failure();
  return result;
}

/// Owns an identifier of any kind.
class Id {
 public:
  explicit Id(hid_t id) : id_(ok(id)) {}
  Id(Id&& other) noexcept : id_(other.release()) {}
  ~Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }
  [[nodiscard]] hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

}  // namespace sluice::detail::hdf5
