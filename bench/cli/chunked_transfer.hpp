#pragma once

#include <functional>
#include <string>

#include <sluice/core.hpp>

#include "base/sizes.hpp"
#include "cli/commands.hpp"

// Code that `sluice read` and `sluice write` share.
namespace sluice::bench {

/// Passes a range of a target, of any size, through one buffer of bounded size.
class ChunkedTransfer {
 public:
  ChunkedTransfer(Space space, detail::Extent range);

  /// Calls `step` for each chunk, with the chunk's offset in the target. `memory` has the same
  /// alignment as that offset.
  void for_each_chunk(const std::function<void(Span memory, std::uint64_t offset)>& step) const;

 private:
  detail::Extent range_;
  Buffer buffer_;
};

/// Throws `unavailable` unless `target` supports the path and the space in `arguments`.
void require_available(const Storage& target, const MoveArguments& arguments, Direction direction);

/// Prints the receipt on standard output, as a sentence or as JSON.
void print_receipt(const Receipt& receipt, const char* verb, const MoveArguments& arguments);

}  // namespace sluice::bench
