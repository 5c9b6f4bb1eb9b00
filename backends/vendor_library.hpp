#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

#include "memory/vendor_io.hpp"

namespace sluice::detail {

/// The code that cuFile and hipFile share. They have the same functions under different prefixes,
/// with the same structures and error numbers. The library is loaded at run time, and never
/// unloaded.
class VendorLibrary : public VendorIo {
 public:
  struct Outcome {
    int error;
    int runtime_error;
  };
  struct FileDescription {
    int type = 1;  // the handle is a file descriptor
    union {
      int fd;
      void* on_windows;
    } handle{};
    const void* operations = nullptr;
  };
  /// The library's own error numbers start here. After a lower number, `errno` has the cause.
  static constexpr int first_own_error = 5001;

  std::unique_ptr<File> open(int fd, const std::string& name) final;
  std::shared_ptr<void> register_buffer(void* memory, std::size_t size) final;
  bool may_bypass_cache() final { return takes_only_o_direct_ || has_direct_driver(); }

 protected:
  /// `prefix` is the prefix of the library's functions, and also its name in error messages.
  VendorLibrary(std::string prefix, const char* file);

  /// Returns a function of the library, or null if this version lacks it.
  template <class Function>
  [[nodiscard]] Function* find(const char* call) const {
    return reinterpret_cast<Function*>(address_of_call(call, false));
  }
  template <class Function>
  [[nodiscard]] Function* require(const char* call) const {
    return reinterpret_cast<Function*>(address_of_call(call, true));
  }

  /// Returns 0 or the library's error number.
  [[nodiscard]] int open_driver() const { return require<Outcome()>("DriverOpen")().error; }
  [[nodiscard]] std::string describe(int error) const;
  [[nodiscard]] virtual const char* error_text(int error) const = 0;
  [[nodiscard]] virtual const char* why_it_refuses_files(int /*error*/) const { return ""; }

 private:
  class Handle;
  using Transfer = ssize_t(void* handle, void* base, std::size_t size, off_t in_file,
                           off_t in_memory);

  [[nodiscard]] void* address_of_call(const char* call, bool is_needed) const;

  std::string prefix_;
  void* library_;
  Outcome (*register_file_)(void**, FileDescription*) =
      require<Outcome(void**, FileDescription*)>("HandleRegister");
  void (*deregister_file_)(void*) = require<void(void*)>("HandleDeregister");
  Transfer* read_ = require<Transfer>("Read");
  Transfer* write_ = require<Transfer>("Write");
  std::atomic<bool> takes_only_o_direct_ = false;
};

}  // namespace sluice::detail
