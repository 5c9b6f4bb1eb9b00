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

/// How a Storage opens its target. No mode truncates an existing file in place.
enum class Mode {
  /// Read an existing target.
  read,
  /// Read and write an existing target. `Storage::sync()` makes the writes durable.
  update,
  /// Like `update`, but create the file if it is missing.
  create,
  /// Write a new, empty file, which atomically takes the name at `Storage::commit()`. Without a
  /// commit, the new file is deleted and any existing file stays as it was.
  replace,
};

/// The default stripe size of `Storage::striped()`, in bytes.
inline constexpr std::size_t default_stripe = std::size_t{1} << 20;
/// The largest stripe size of `Storage::striped()`, in bytes.
inline constexpr std::size_t max_stripe = std::size_t{1} << 30;
/// The largest number of members of `Storage::striped()`.
inline constexpr std::size_t max_members = 64;

/// An open target for transfers of raw bytes: a file, a block device or an NVMe controller.
///
/// Copies of a Storage share the target, which is closed when the last of them is destroyed. A
/// Request, a Registration and a KernelReader each keep their Storage open. Any number of threads
/// may use a Storage at once. Offsets and sizes count bytes, and need no alignment.
///
/// Every function that reads or writes a Storage can throw an Error of these kinds:
/// - `invalid_argument`: the Options are outside their limits, the memory is null or not in the
///   space that was named, two elements of a View share an address, the stream is being captured
///   into a graph, or a write goes to a target that is read-only or already committed.
/// - `unavailable`: the requested Path does not support this target, memory space or direction.
/// - `out_of_range`: the range extends past the end of the target. A write extends a file.
/// - `io`: the operating system or the drive reported a failure, or a write is ordered after a
///   failed `enqueue_read`.
/// - `replaced`: the name now refers to a different file than the one that was opened.
/// - `timeout`, `controller`: an NVMe controller has failed, and has been disabled.
///
/// After a transfer has thrown, Sluice no longer touches its memory, but the memory or the target
/// may hold part of the bytes.
class Storage {
 public:
  /// Opens a target. The call first waits for any background save of that file by this process.
  /// @param name The path of a file or a block device, `nvme:ADDRESS[/NSID]` for an NVMe controller
  ///   that is bound to Sluice, or `emulated:FILE` for a software controller that stores its blocks
  ///   in a file. Put `./` before a file name that begins with `nvme:`, `emulated:` or `emulated@`.
  /// @param mode How to open the target.
  /// @throws sluice::Error `io` if the target cannot be opened or created. That includes a mounted
  ///   block device that is opened for writing.
  /// @throws sluice::Error `invalid_argument` if `name` is empty, or a controller is opened with
  ///   `Mode::replace`.
  /// @throws sluice::Error `unavailable` if the controller is not bound to Sluice.
  explicit Storage(const std::string& name, Mode mode = Mode::read);

  /// Opens several targets as one striped target, as RAID 0 does.
  ///
  /// Stripe number `i` is stored on member `i % members.size()`. When member files are written,
  /// Sluice labels them with their position and the stripe size.
  /// @param members The names of 1 to `max_members` targets, of any kinds.
  /// @param stripe The stripe size in bytes, up to `max_stripe`. It must be a multiple of the page
  ///   size, or of 4 KiB with `Mode::read`.
  /// @param mode How to open the members. `Mode::replace` is not supported.
  /// @return The striped target.
  /// @throws sluice::Error `invalid_argument` if an argument is outside these limits, two members
  ///   are the same file or on the same controller, or the labels show another order or stripe
  ///   size.
  /// @throws sluice::Error `io` or `unavailable` if a member cannot be opened.
  [[nodiscard]] static Storage striped(const std::vector<std::string>& members,
                                       std::size_t stripe = default_stripe, Mode mode = Mode::read);
  /// Shares the target of another Storage. A move also copies, so a Storage is never empty.
  Storage(const Storage&) = default;
  /// Releases the current target, and shares the target of another Storage.
  Storage& operator=(const Storage&) = default;
  /// Releases the target. The destructor neither syncs nor commits.
  ~Storage() = default;

  /// Returns the name of the target, as error messages show it.
  [[nodiscard]] const std::string& name() const noexcept;
  /// Returns the mode in which the target was opened.
  [[nodiscard]] Mode mode() const noexcept;

  /// Returns the current size of the target in bytes.
  /// @throws sluice::Error `replaced` if the name now refers to a different file, or `io` if the
  ///   size cannot be read.
  [[nodiscard]] std::uint64_t size() const;

  /// Blocks until all finished writes are durable. With `Mode::read` it does nothing. A
  /// `Mode::replace` file still needs its commit().
  /// @throws sluice::Error `io` if the writes cannot be made durable. Every later sync() and
  ///   commit() then fails too, because the operating system may have dropped the bytes.
  void sync() const;

  /// Makes a `Mode::replace` file durable, and atomically gives it its name.
  ///
  /// Readers see either the old file or the complete new file, even if the process is killed. The
  /// new file gets the permissions of the old file. After a commit the Storage rejects writes, and
  /// a second commit has no effect.
  /// @throws sluice::Error `invalid_argument` if the mode is not `Mode::replace`, a write is still
  ///   in flight, or the file has been discarded.
  /// @throws sluice::Error `io` if an earlier write or sync has failed, or the file cannot be made
  ///   durable or renamed.
  void commit() const;

  /// Declares that a `Mode::replace` file will not be committed.
  ///
  /// The file stays usable until it is closed. If a file is written and then closed with neither
  /// commit() nor discard(), Sluice prints a warning to standard error.
  /// @throws sluice::Error `invalid_argument` if the mode is not `Mode::replace`, or the file has
  ///   been committed.
  void discard() const;

  /// Checks whether a path can move bytes between this target and a memory space.
  /// @param path The path to check.
  /// @param space The memory space, on the calling thread's current device.
  /// @param direction Whether to check reads or writes.
  /// @return The reason why such a transfer would be rejected, or `std::nullopt` if it would run.
  [[nodiscard]] std::optional<std::string> why_unavailable(
      Path path, Space space, Direction direction = Direction::read) const;

  /// @private For Sluice's own use.
  explicit Storage(std::shared_ptr<detail::StorageState> state) : state_(std::move(state)) {}
  /// @private For Sluice's own use.
  [[nodiscard]] const std::shared_ptr<detail::StorageState>& state() const noexcept {
    return state_;
  }

 private:
  std::shared_ptr<detail::StorageState> state_;
};

}  // namespace sluice
