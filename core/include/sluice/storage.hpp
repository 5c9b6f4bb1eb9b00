#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <sluice/options.hpp>
#include <sluice/space.hpp>

namespace sluice {

namespace detail {
struct StorageState;
}

/// No mode truncates an existing file in place.
enum class Mode {
  read,
  update,   ///< read and write an existing target
  create,   ///< like `update`, but a missing file is created
  replace,  ///< a new, empty file that takes the name at `commit()`, and vanishes otherwise
};

inline constexpr std::size_t default_stripe = std::size_t{1} << 20;
inline constexpr std::size_t max_stripe = std::size_t{1} << 30;
inline constexpr std::size_t max_members = 64;

/// An open file, block device, `nvme:ADDRESS[/NSID]` or `emulated:FILE`. Copies share it, and any
/// number of threads may use it at once.
class Storage {
 public:
  explicit Storage(const std::string& name, Mode mode = Mode::read);
  /// Several targets of any kind as one. They take turns, `stripe` bytes each, which is a multiple
  /// of the page size, or for reading of 4 KiB. Files get a label when they are written, and are
  /// then refused in another order or with another stripe. Not `Mode::replace`.
  [[nodiscard]] static Storage striped(const std::vector<std::string>& members,
                                       std::size_t stripe = default_stripe, Mode mode = Mode::read);
  // No move, so that a Storage is never empty.
  Storage(const Storage&) = default;
  Storage& operator=(const Storage&) = default;
  ~Storage() = default;

  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] Mode mode() const noexcept;
  /// The size right now, in bytes.
  [[nodiscard]] std::uint64_t size() const;

  /// Makes every finished write durable. Once it has failed, every later `sync()` and `commit()`
  /// fails too, since bytes may be lost. A `Mode::replace` file still needs its `commit()`.
  void sync() const;
  /// `Mode::replace` only: makes the file durable and puts it under its name, all at once.
  /// Refused while a write is in flight, and after a write or a sync has failed.
  void commit() const;
  /// `Mode::replace` only: gives up the name on purpose. The file stays usable until it is closed.
  /// A file that is written and then closed with neither call is reported on standard error.
  void discard() const;

  /// Why `path` cannot move bytes between this target and `space`; nothing if it can.
  [[nodiscard]] std::optional<std::string> why_unavailable(
      Path path, Space space, Direction direction = Direction::read) const;

  // For Sluice's own use.
  explicit Storage(std::shared_ptr<detail::StorageState> state) : state_(std::move(state)) {}
  [[nodiscard]] const std::shared_ptr<detail::StorageState>& state() const noexcept {
    return state_;
  }

 private:
  std::shared_ptr<detail::StorageState> state_;
};

}  // namespace sluice
