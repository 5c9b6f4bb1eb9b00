#pragma once

#include <sluice/options.hpp>
#include <sluice/span.hpp>

#include "base/fail.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// What a transfer is for.
enum class Purpose {
  ordinary,
  /// One of the program's streams waits for the transfer. The transfer must not wait for anything
  /// that a call into the GPU runtime could block, so it uses neither staging memory nor a
  /// Registration.
  awaited_by_stream,
  /// The transfer's memory is an intermediate buffer that a stream may wait for. The restrictions
  /// of `awaited_by_stream` apply.
  through_buffer,
};

/// Describes what to move. The planner decides how.
struct Transfer {
  Direction direction;
  Segments segments;
  Space space;
  Options options;
  Purpose purpose = Purpose::ordinary;
  /// If the transfer is one chunk of a request: the size of the whole request, and the total size
  /// of the later chunks.
  std::uint64_t request_bytes = 0;
  std::uint64_t bytes_to_follow = 0;

  [[nodiscard]] bool reads() const { return direction == Direction::read; }
  /// Whether this is a read whose data a GPU will copy.
  [[nodiscard]] bool feeds_device() const {
    return reads() && (!is_host_memory(space) || purpose == Purpose::through_buffer);
  }
};

/// Casts away const. Only a read writes through the result, and a read's span was not const.
inline std::byte* writable(ConstSpan memory) {
  return static_cast<std::byte*>(const_cast<void*>(memory.data()));
}

inline void require_valid(const Options& options) {
  require_at_most("threads", options.threads, max_threads);
  require_at_most("depth", options.depth, max_depth);
  if (options.piece != 0 && (options.piece < min_piece || options.piece > max_piece)) {
    fail(ErrorKind::invalid_argument, "piece is {}, outside {} to {} bytes", options.piece,
         min_piece, max_piece);
  }
}

inline void require_pointer(ConstSpan memory) {
  if (memory.data() == nullptr && memory.size() > 0)
    fail(ErrorKind::invalid_argument, "the pointer to {} bytes is null", memory.size());
}

}  // namespace sluice::detail
