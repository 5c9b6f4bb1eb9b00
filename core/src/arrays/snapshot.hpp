#pragma once

#include <memory>
#include <vector>

#include <sluice/saving.hpp>

#include "arrays/strided.hpp"

namespace sluice::detail {

/// Copies of some Views, each in the order of its strides. The memory is kept from one time to the
/// next, since allocating it takes far longer than the copy.
class SnapshotMemory {
 public:
  explicit SnapshotMemory(Snapshot place) : place_(place) {}

  /// Returns where the copies are, once `stream` has passed its present end. Its later work may
  /// change the Views. Nothing may still use the last copies.
  [[nodiscard]] std::vector<ArrayMemory> take(Stream stream, std::span<const ArrayMemory> views);

 private:
  struct Store {
    Space space;
    Device device;
    std::size_t used = 0;
    Span memory{nullptr, 0, space};
    /// A `Buffer`, or pinned pages.
    std::shared_ptr<void> owner{};

    void allocate(std::size_t size);
  };

  [[nodiscard]] Store& store_for(const ArrayMemory& view);
  [[nodiscard]] std::vector<ArrayMemory> make_room(std::span<const ArrayMemory> views);

  Snapshot place_;
  std::vector<Store> stores_;
};

}  // namespace sluice::detail
