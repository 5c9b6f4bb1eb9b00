#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <sluice/span.hpp>
#include <sluice/storage.hpp>

namespace sluice {

/// Pays a set-up cost once, for as long as the object lives, instead of once a request.
/// Requests on the same `Storage` that lie inside it use it without being told.
class [[nodiscard]] Registration {
 public:
  /// Maps the whole file and, for a GPU's space, pins it. By this the caller vouches that nothing
  /// else truncates or rewrites the file meanwhile.
  Registration(const Storage& storage, Space space);
  /// The same for a range of the file.
  Registration(const Storage& storage, Space space, std::uint64_t offset, std::size_t size);
  /// Prepares `buffer` for `direct` or, if it is device memory and the target a file, `cufile`.
  /// The buffer must outlive the registration.
  Registration(const Storage& storage, Span buffer);

  Registration(Registration&&) noexcept = default;
  Registration& operator=(Registration&&) noexcept = default;
  ~Registration() = default;

  /// The registered range of the file, at the address where code on `backend` can read it.
  [[nodiscard]] ConstSpan mapping(Backend backend = Backend::host) const;

 private:
  std::shared_ptr<const void> held_;
  bool holds_buffer_ = false;
};

}  // namespace sluice
