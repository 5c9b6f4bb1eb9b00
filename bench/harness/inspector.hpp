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

/// Puts the bytes of one piece of some content into host memory. Called from several threads.
using Content = std::function<void(Extent piece, std::byte* out)>;

/// Incompressible bytes that depend on the seed and on their position.
[[nodiscard]] Content random_content(std::uint64_t seed);
/// What plain reads give, from `offset` on.
[[nodiscard]] Content stored_content(const Storage& storage, std::uint64_t offset);
/// Differs from `content` in every byte.
[[nodiscard]] Content complement_of(Content content);
/// The same in `part` of each row of `pitch` bytes that `is_chosen`, and `content` elsewhere.
[[nodiscard]] Content complement_in_rows(Content content, std::uint64_t pitch, Extent part,
                                         std::function<bool(std::uint64_t row)> is_chosen);

class Inspector {
 public:
  explicit Inspector(Space space);

  void fill(Span memory, const Content& content);
  /// Quicker than filling with the complement: one value, which `expected` does not start with.
  void poison(Span memory, std::byte first_expected);
  /// Throws `wrong_bytes`, naming the first wrong one as `base` plus its place in `memory`.
  void expect(ConstSpan memory, const Content& expected, std::uint64_t base);
  /// The same, for memory whose places come from anywhere in the target.
  void expect(ConstSpan memory, const Content& expected,
              const std::function<std::uint64_t(std::uint64_t place)>& offset_of);

  /// Shows each piece of `memory` in host memory, with as much room beside it. From several
  /// threads.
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

/// Moves managed memory to its device, or to the host, and waits for that.
void migrate(ConstSpan managed, bool to_device);

}  // namespace sluice::bench
