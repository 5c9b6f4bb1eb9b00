#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

#include "memory/vendor_io.hpp"

namespace sluice::detail {

/// What cuFile and hipFile share: the same calls under another prefix, with the same structures and
/// error numbers. The library is loaded at run time, and never closed.
class VendorLibrary : public VendorIo {
 public:
  struct Outcome {
    int error;
    int runtime_error;
  };
  struct FileDescription {
    int type = 1;  // a descriptor
    union {
      int fd;
      void* on_windows;
    } handle{};
    const void* operations = nullptr;
  };
  /// Below it, a failed transfer has set `errno`.
  static constexpr int first_own_error = 5001;

  std::unique_ptr<File> open(int fd, const std::string& name) final;
  std::shared_ptr<void> register_buffer(void* memory, std::size_t size) final;
  bool may_bypass_cache() final { return takes_only_o_direct_ || has_direct_driver(); }

 protected:
  /// `prefix` is that of its calls, and its name in messages.
  VendorLibrary(std::string prefix, const char* file);

  /// Null if this version of the library lacks it.
  template <class Function>
  [[nodiscard]] Function* find(const char* call) const {
    return reinterpret_cast<Function*>(address_of_call(call, false));
  }
  template <class Function>
  [[nodiscard]] Function* require(const char* call) const {
    return reinterpret_cast<Function*>(address_of_call(call, true));
  }

  /// Zero, or the library's error.
  [[nodiscard]] int open_driver() const { return require<Outcome()>("DriverOpen")().error; }
  [[nodiscard]] std::string describe(int error) const;
  [[nodiscard]] virtual const char* words_for(int error) const = 0;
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
