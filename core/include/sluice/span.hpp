#pragma once

#include <cstddef>
#include <type_traits>

#include <sluice/space.hpp>

namespace sluice {

/// Asks the GPU runtimes which space `pointer` lies in. The first call starts them.
[[nodiscard]] Space space_of(const void* pointer);

/// A pointer and a size in bytes, in some space. It owns nothing.
template <class Void>
class BasicSpan {
 public:
  BasicSpan(Void* data, std::size_t size, Space space) : data_(data), size_(size), space_(space) {}
  BasicSpan(Void* data, std::size_t size) : BasicSpan(data, size, space_of(data)) {}

  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicSpan(const BasicSpan<Other>& other) : BasicSpan(other.data(), other.size(), other.space()) {}

  [[nodiscard]] Void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] Space space() const noexcept { return space_; }

 private:
  Void* data_;
  std::size_t size_;
  Space space_;
};

using Span = BasicSpan<void>;
using ConstSpan = BasicSpan<const void>;

}  // namespace sluice
