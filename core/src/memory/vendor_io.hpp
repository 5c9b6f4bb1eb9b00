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

  /// Operations so far in this process, by how the library says it served them.
  struct Counts {
    std::uint64_t direct = 0;
    std::uint64_t bounced = 0;
  };

  virtual ~VendorIo() = default;
  [[nodiscard]] virtual std::unique_ptr<File> open(int fd, const std::string& name) = 0;
  /// The buffer stays registered while the result lives.
  [[nodiscard]] virtual std::shared_ptr<void> register_buffer(void* memory, std::size_t size) = 0;
  /// False if the machine has no driver for direct transfers, so that all are bounced.
  [[nodiscard]] virtual bool has_direct_driver() = 0;
  /// Nothing if this version of the library keeps no such counts.
  [[nodiscard]] virtual std::optional<Counts> counts(Direction direction) = 0;
  /// Whether it may go past the page cache on a file that was opened to go through it.
  [[nodiscard]] virtual bool may_bypass_cache() { return has_direct_driver(); }
  /// Why it may go through the page cache on a file that was opened to go past it. Null if it
  /// cannot.
  [[nodiscard]] virtual const char* why_it_may_use_cache() { return nullptr; }
  /// The route of all transfers, for a library whose counts play no part in that.
  [[nodiscard]] virtual std::optional<Route> settled_route() {
    return has_direct_driver() ? std::nullopt : std::optional(Route::cufile_compat);
  }
};

}  // namespace sluice::detail
