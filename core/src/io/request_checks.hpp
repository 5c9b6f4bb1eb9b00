#pragma once

#include <sluice/options.hpp>
#include <sluice/span.hpp>

#include "base/fail.hpp"
#include "io/file.hpp"

// What every kind of request checks, before and after it moves bytes.
namespace sluice::detail {

inline void require_valid(const Options& options) {
  if (options.threads > max_threads) {
    fail(ErrorKind::invalid_argument, "threads is {}, above the limit of {}", options.threads,
         max_threads);
  }
  if (options.depth > max_depth) {
    fail(ErrorKind::invalid_argument, "depth is {}, above the limit of {}", options.depth,
         max_depth);
  }
  if (options.piece != 0 && (options.piece < min_piece || options.piece > max_piece)) {
    fail(ErrorKind::invalid_argument, "piece is {}, outside {} to {} bytes", options.piece,
         min_piece, max_piece);
  }
}

inline void require_pointer(ConstSpan memory) {
  if (memory.data() == nullptr && memory.size() > 0) {
    fail(ErrorKind::invalid_argument, "the pointer to {} bytes is null", memory.size());
  }
}

/// After a read. A truncation zeroes the rest of its last page, even while that is being copied.
inline void require_untruncated(Target& target, Extent range) {
  File* file = target.cached_file();
  if (file == nullptr || !file->has_shrunk_below(range.end())) return;
  require_inside(*file, Direction::read, range);
  fail(ErrorKind::io, "{} was truncated while it was being read", file->name());
}

}  // namespace sluice::detail
