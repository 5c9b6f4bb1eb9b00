#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <sluice/span.hpp>
#include <sluice/storage.hpp>
#include <sluice/stream.hpp>

namespace sluice {
namespace detail {

/// `is_kept` says that the caller keeps the memory alive for as long as the result lives.
[[nodiscard]] std::shared_ptr<const void> register_buffer(const Storage& storage, Span buffer,
                                                          bool is_kept);

/// The View API gives this a `keep_registered` for the kinds of memory that it can keep alive.
template <class Memory>
struct Keeper {};

}  // namespace detail

/// Pays a set-up cost once, for as long as the object lives, instead of once a request.
/// Requests on the same `Storage` that lie inside it use it without being told. It keeps the
/// `Storage` open. A forked child's requests do not use it.
class [[nodiscard]] Registration {
 public:
  /// Maps the whole file and, for a GPU's space, pins it. If the file loses those pages, as it does
  /// when it is truncated or rewritten, requests go on as if there were no registration.
  Registration(const Storage& storage, Space space);
  /// The same for a range of the file.
  Registration(const Storage& storage, Space space, std::uint64_t offset, std::size_t size)
      : Registration({}, storage, space, offset, size) {}
  /// The same by the device of a stream, and not by the calling thread's current one.
  Registration(Stream on, const Storage& storage, Space space, std::uint64_t offset,
               std::size_t size);
  /// Prepares `buffer` for `direct` or, if it is device memory and the target a file, its vendor's
  /// path. Memory of a `Buffer` is kept alive. Any other must outlive the registration.
  Registration(const Storage& storage, Span buffer)
      : held_(detail::register_buffer(storage, buffer, false)), holds_buffer_(true) {}
  /// The same for a View, or `span_of` one. It keeps the View, and ends at `Kokkos::finalize`.
  template <class Memory, class = decltype(&detail::Keeper<Memory>::keep_registered)>
  Registration(const Storage& storage, const Memory& view)
      : held_(detail::Keeper<Memory>::keep_registered(storage, view)), holds_buffer_(true) {}

  Registration(Registration&&) noexcept = default;
  Registration& operator=(Registration&&) noexcept = default;
  ~Registration() = default;

  /// The registered range of the file, at the address where code on `backend` can read it. It
  /// throws if that no longer shows the file.
  [[nodiscard]] ConstSpan mapping(Backend backend = Backend::host) const;
  /// Throws if the file has been written to, truncated or replaced since the first `mapping()`. A
  /// load cannot fail, so call this after the code that has read the mapping in place.
  void check() const;

 private:
  std::shared_ptr<const void> held_;
  bool holds_buffer_ = false;
};

}  // namespace sluice
