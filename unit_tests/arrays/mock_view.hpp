#pragma once

#include <numeric>
#include <vector>

#include <sluice/buffer.hpp>
#include <sluice/saving.hpp>

#include "codecs/value_types.hpp"
#include "memory/runtime.hpp"
#include "support/spaces.hpp"

namespace sluice::test {

using Counts = std::vector<std::uint64_t>;

/// Emulates a View of any layout, in any space. The class shares no index arithmetic with the
/// library.
class MockView {
 public:
  /// `order` lists the axes, innermost first. Each axis has `ghosts` hidden ghost cells.
  MockView(Space space, ValueType type, const Counts& extents, const Counts& order,
           std::size_t ghosts = 0)
      : type_(type), extents_(extents), strides_(extents.size()) {
    std::size_t reach = 1;
    for (const std::size_t axis : order) {
      strides_.at(axis) = reach;
      reach *= extents[axis] + ghosts;
      count_ *= extents[axis];
    }
    buffer_ = buffer_with(space, Bytes(reach * element_bytes(type_) + 1, ghost));
  }

  static Counts by_columns(std::size_t rank) {
    Counts order(rank);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
  static Counts by_rows(std::size_t rank) {
    const Counts order = by_columns(rank);
    return {order.rbegin(), order.rend()};
  }

  [[nodiscard]] ArraySpan span() const {
    return {type_, buffer_.data(), buffer_.space(), extents_, strides_};
  }
  [[nodiscard]] std::size_t bytes() const { return span().bytes(); }

  /// Fills the view from row-major values.
  void fill(const Bytes& values) const { upload(buffer_, image_of(values)); }
  /// Returns the bytes that the whole allocation would hold with `values` in the view.
  [[nodiscard]] Bytes image_of(const Bytes& values) const {
    Bytes memory(buffer_.size(), ghost);
    const std::size_t element_size = element_bytes(type_);
    for (std::size_t number = 0; number < count_; ++number) {
      std::size_t place = 0;
      for (std::size_t axis = extents_.size(), rest = number; axis-- > 0; rest /= extents_[axis])
        place += rest % extents_[axis] * strides_[axis];
      values.copy(&memory[place * element_size], element_size, number * element_size);
    }
    return memory;
  }
  [[nodiscard]] Bytes image() const { return download(buffer_); }
  /// Checks that the view holds `values`, and that the gaps between them are untouched.
  [[nodiscard]] testing::AssertionResult holds(const Bytes& values) const {
    return same_bytes(image(), image_of(values));
  }

 private:
  static constexpr char ghost = 'g';

  ValueType type_;
  Counts extents_;
  Counts strides_;
  std::size_t count_ = 1;
  Buffer buffer_{Space::host, 0};
};

/// Extracts a box from row-major values. The result is row-major too.
inline Bytes box_of(const Bytes& values, std::size_t element_size, const Counts& shape,
                    const Counts& start, const Counts& extents) {
  Bytes box;
  const std::size_t count = std::reduce(extents.begin(), extents.end(), 1UL, std::multiplies<>());
  for (std::size_t number = 0; number < count; ++number) {
    std::size_t place = 0;
    std::size_t stride = 1;
    for (std::size_t axis = shape.size(), rest = number; axis-- > 0; rest /= extents[axis]) {
      place += (start[axis] + rest % extents[axis]) * stride;
      stride *= shape[axis];
    }
    box.append(values, place * element_size, element_size);
  }
  return box;
}

/// Returns the array's values in row-major order.
inline Bytes values_of(const StoredArray& array) {
  const Counts extents = detail::extents_to_hold(array, array.type(), array.shape().size());
  const MockView view(Space::host, array.type(), extents, MockView::by_rows(extents.size()));
  read(Stream{}, view.span(), array, {});
  return view.image().substr(0, view.bytes());
}

inline Receipt save_one(const std::string& file, const MockView& view,
                        const Options& options = {}) {
  SpanWriter writer(file, options);
  writer.add("u", view.span());
  return writer.commit();
}

inline Receipt save_compressed(const std::string& file, const MockView& view,
                               const Options& options = {}) {
  SpanWriter writer(file, options);
  writer.add("u", view.span()).compressed();
  return writer.commit();
}

inline std::vector<IoConfig> file_configs(Backend backend) {
  std::vector<IoConfig> configs = read_configs(backend);
  std::erase_if(configs, [](const IoConfig& config) { return config.emulated; });
  return configs;
}

inline std::vector<IoConfig> device_memory_of(Backend backend) {
  return {{detail::space_with(backend, detail::MemoryKind::device)}};
}

}  // namespace sluice::test
