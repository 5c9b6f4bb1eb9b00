#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include <sluice/buffer.hpp>
#include <sluice/storage.hpp>

#include "base/sizes.hpp"

// Fills and checks memory in any space with plain runtime copies, never through a path under test.
namespace sluice::bench {

using detail::Extent;

/// A generator of test data: writes the bytes of the range `piece` to host memory at `out`. It is
/// called from several threads.
using Content = std::function<void(Extent piece, std::byte* out)>;

/// Incompressible bytes that depend on the seed and on their position.
[[nodiscard]] Content random_content(std::uint64_t seed);
/// The bytes of `storage` from `offset` on, as plain reads return them.
[[nodiscard]] Content stored_content(const Storage& storage, std::uint64_t offset);
/// Differs from `content` in every byte.
[[nodiscard]] Content complement_of(Content content);
/// Like `complement_of`, but only in the range `part` of each row for which `is_chosen` is true. A
/// row here is `pitch` bytes of `content`. All other bytes equal `content`.
[[nodiscard]] Content complement_in_rows(Content content, std::uint64_t pitch, Extent part,
                                         std::function<bool(std::uint64_t row)> is_chosen);

class Inspector {
 public:
  explicit Inspector(Space space);

  void fill(Span memory, const Content& content);
  /// Fills `memory` with one value that differs from `first_expected`. This is faster than filling
  /// it with the complement of the expected bytes.
  void poison(Span memory, std::byte first_expected);
  /// Throws `wrong_bytes` unless `memory` equals `expected`. The message gives the offset of the
  /// first wrong byte as `base` plus its position in `memory`.
  void expect(ConstSpan memory, const Content& expected, std::uint64_t base);
  /// Like the overload above, for memory that was gathered from anywhere in the target. `offset_of`
  /// maps a position in `memory` to the offset in the target.
  void expect(ConstSpan memory, const Content& expected,
              const std::function<std::uint64_t(std::uint64_t place)>& offset_of);

  /// Calls `look`, from several threads, on each piece of `memory`. `found` holds the piece in host
  /// memory, and `spare` is scratch space of the same size.
  void examine(
      ConstSpan memory,
      const std::function<void(Extent piece, const std::byte* found, std::byte* spare)>& look);

 private:
  using Visit = std::function<void(Extent piece, std::byte* bounce, std::byte* spare)>;
  void visit_pieces(ConstSpan memory, const Visit& visit);

  unsigned threads_;
  Buffer bounce_;
  Buffer spare_;
};

/// Migrates managed memory to its device or to the host, and waits until it has arrived.
void migrate(ConstSpan managed, bool to_device);

}  // namespace sluice::bench
