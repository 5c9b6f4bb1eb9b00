#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "arrays/strided.hpp"
#include "execute/staging_ring.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {

/// One lane's way between a buffer of its own and Views in any space. GPUs are reached through the
/// staging ring. Destruction waits for the copies.
class TileCopier {
 public:
  /// It starts at a page, and holds what it held only if it is large enough already.
  [[nodiscard]] std::byte* buffer(std::size_t bytes);

  void put(const ArrayMemory& to, const Strided& from, const Cells& cells);
  void get(const Strided& to, const ArrayMemory& from, const Cells& cells);

  /// Whether the cells can go to the View row-major, with no need of the buffer.
  [[nodiscard]] static bool takes_rows(const ArrayMemory& to, const Cells& cells);
  /// `fill` gets the place for them. It must not use the staging ring, unless the View is the
  /// host's.
  void put_rows(const ArrayMemory& to, const Cells& cells,
                const std::function<void(std::byte*)>& fill);

  /// Waits for the copies, and throws if one has failed.
  void finish();

 private:
  struct Passing {
    Passing(const ArrayMemory& memory, const Cells& cells);
    CellSegments segments;
    RingUser user;
  };

  void deliver(const ArrayMemory& to, const Cells& cells,
               const std::function<void(std::byte*)>& fill);
  void await_oldest();

  /// From the heap it would reach a drive in pieces of a page, at half the speed.
  std::optional<Pages> buffer_;
  std::deque<Passing> under_way_;
  std::size_t bytes_under_way_ = 0;
};

}  // namespace sluice::detail
