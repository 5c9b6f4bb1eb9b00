#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <sluice/options.hpp>
#include <sluice/receipt.hpp>

namespace sluice::detail {

/// A GPU vendor's own library for moving files into its memory: cuFile or hipFile.
class VendorIo {
 public:
  class File {
   public:
    virtual ~File() = default;
    /// Moves at most `size` bytes at `base + within`, and returns how many; 0 at the end of the
    /// file. `base` is the start of the registered buffer, if there is one.
    virtual std::size_t move(Direction direction, std::byte* base, std::size_t within,
                             std::size_t size, std::uint64_t offset) = 0;
  };

  /// The library's counts of direct and bounced operations in this process so far.
  struct Counts {
    std::uint64_t direct = 0;
    std::uint64_t bounced = 0;
  };

  virtual ~VendorIo() = default;
  [[nodiscard]] virtual std::unique_ptr<File> open(int fd, const std::string& name) = 0;
  /// The buffer stays registered while the result lives.
  [[nodiscard]] virtual std::shared_ptr<void> register_buffer(void* memory, std::size_t size) = 0;
  /// False if the machine has no driver for direct transfers, so that every transfer is bounced.
  [[nodiscard]] virtual bool has_direct_driver() = 0;
  /// Returns nothing if this version of the library keeps no such counts.
  [[nodiscard]] virtual std::optional<Counts> counts(Direction direction) = 0;
  /// Whether the library may bypass the page cache on a file that was opened without O_DIRECT.
  [[nodiscard]] virtual bool may_bypass_cache() { return has_direct_driver(); }
  /// Returns why the library may use the page cache on a file that was opened with O_DIRECT, or
  /// null if it never does.
  [[nodiscard]] virtual const char* why_it_may_use_cache() { return nullptr; }
  /// Returns the route that every transfer takes, or nothing if the route must be derived from
  /// `counts`.
  [[nodiscard]] virtual std::optional<Route> fixed_route() {
    return has_direct_driver() ? std::nullopt : std::optional(Route::cufile_compat);
  }
};

}  // namespace sluice::detail
