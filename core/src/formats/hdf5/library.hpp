#pragma once

#include <hdf5.h>

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/descriptor.hpp"
#include "base/fail.hpp"

// libhdf5 is not thread-safe, and the program may be inside it. So Sluice calls it only on a
// caller's thread.
namespace sluice::detail::hdf5 {

/// Stands around all calls. They are kept from those of other callers, and print nothing.
class Scope {
 public:
  Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  StandardNumbersTaken taken_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  bool has_silenced_ = false;
};

/// What libhdf5 says of a call that has failed. Whoever catches it knows what that means.
struct Failure {
  std::string cause;
  int system_error;
};

/// Throws a `Failure`, or what a callback has left for it.
[[noreturn]] void throw_failure();
/// For a callback, since no exception may pass through libhdf5.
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
