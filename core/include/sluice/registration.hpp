#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <sluice/span.hpp>
#include <sluice/storage.hpp>
#include <sluice/stream.hpp>

namespace sluice {
namespace detail {

/// Registers `buffer` for as long as the result lives. `is_kept` says that the caller keeps the
/// memory alive for at least that long.
[[nodiscard]] std::shared_ptr<const void> register_buffer(const Storage& storage, Span buffer,
                                                          bool is_kept);

/// The View API specializes this, with a function `keep_registered`, for each type of memory that a
/// `Registration` can keep alive.
template <class Memory>
struct RegistrationTraits {};

}  // namespace detail

/// Maps a file, or registers memory for I/O, once instead of once per request. It can be moved, but
/// not copied.
///
/// While the object lives, every request on the same Storage that falls inside the registered range
/// uses it automatically. Enqueued requests and the requests of a forked child do not. A
/// Registration keeps its Storage open.
///
/// While a file is mapped, writes through the same Storage use the page cache, so that the mapping
/// shows them. The paths `direct`, `cufile` and `hipfile` are then unavailable for writes. If the
/// file loses the mapped pages, as it does when it is truncated or rewritten, requests continue as
/// if there were no registration.
class [[nodiscard]] Registration {
 public:
  /// Maps a whole file or block device into memory.
  /// @param storage The target to map.
  /// @param space The memory space that will be read into. For device or managed memory, the
  ///   mapping is also pinned for the calling thread's current device.
  /// @throws sluice::Error `unavailable` if `storage` is an NVMe controller, or `space` cannot be
  ///   used.
  Registration(const Storage& storage, Space space);

  /// Maps a range of a file or block device into memory.
  /// @param storage The target to map.
  /// @param space The memory space that will be read into, as for a whole file.
  /// @param offset The position of the range's first byte.
  /// @param size The number of bytes in the range.
  /// @throws sluice::Error `out_of_range` if the range extends past the end of the target, and
  ///   `unavailable` as for a whole file.
  Registration(const Storage& storage, Space space, std::uint64_t offset, std::size_t size)
      : Registration({}, storage, space, offset, size) {}
  /// Like the constructor for a range, but pins the mapping for the device of the stream `on`, and
  /// not for the calling thread's current device.
  /// @param on A stream that selects the device. A stream of another backend is ignored.
  /// @param storage The target to map.
  /// @param space The memory space that will be read into.
  /// @param offset The position of the range's first byte.
  /// @param size The number of bytes in the range.
  Registration(Stream on, const Storage& storage, Space space, std::uint64_t offset,
               std::size_t size);

  /// Registers memory for the path `direct`. Device memory that is used with a file is registered
  /// with cuFile or hipFile instead.
  ///
  /// Registered host memory counts against `ulimit -l`. Device memory that is registered for an
  /// NVMe controller takes up space in the GPU's PCIe BAR.
  /// @param storage The target that the memory will be used with.
  /// @param buffer The memory. If it is part of a Buffer, the registration keeps it alive. Any
  ///   other memory must outlive the registration.
  /// @throws sluice::Error `unavailable` if this machine cannot register the memory for this
  ///   target, and `invalid_argument` if the memory is not in the space that `buffer` names.
  Registration(const Storage& storage, Span buffer)
      : held_(detail::register_buffer(storage, buffer, false)), holds_buffer_(true) {}

  /// Registers the memory of a View, as the constructor for a `Span` does.
  ///
  /// The registration keeps the View's allocation alive. `Kokkos::finalize` ends the registration
  /// and releases the View.
  /// @tparam Memory A `Kokkos::View`, or the result of span_of().
  /// @param storage The target that the memory will be used with.
  /// @param view The View. Any gaps between its elements are registered too.
  template <class Memory, class = decltype(&detail::RegistrationTraits<Memory>::keep_registered)>
  Registration(const Storage& storage, const Memory& view)
      : held_(detail::RegistrationTraits<Memory>::keep_registered(storage, view)),
        holds_buffer_(true) {}

  /// Takes over another registration.
  Registration(Registration&&) noexcept = default;
  /// Ends this registration, and takes over another one.
  Registration& operator=(Registration&&) noexcept = default;
  /// Ends the registration. Unpinning a mapping waits for all work on its device.
  ~Registration() = default;

  /// Returns the mapped range of the file, for code that reads it in place. mapped_view() returns
  /// the same range as a View.
  /// @param backend Where the code that reads the mapping runs.
  /// @return The range, at an address that is valid on `backend` while the registration lives.
  /// @throws sluice::Error `invalid_argument` if the registration holds memory and not a file, or
  ///   was not made for the device or managed memory of a GPU `backend`.
  /// @throws sluice::Error `out_of_range` or `io` if the mapping no longer shows the file.
  [[nodiscard]] ConstSpan mapping(Backend backend = Backend::host) const;

  /// Checks that the file has not changed since the first call of mapping().
  ///
  /// A load from a mapping cannot report a failure, so call this after the code that reads the
  /// mapping in place has finished. For a registration of memory, it does nothing.
  /// @throws sluice::Error `io` if the file has been written to, `out_of_range` if it has been
  ///   truncated, and `replaced` if its name now refers to a different file.
  void check() const;

 private:
  std::shared_ptr<const void> held_;
  bool holds_buffer_ = false;
};

}  // namespace sluice
