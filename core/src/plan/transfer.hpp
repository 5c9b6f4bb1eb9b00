#pragma once

#include <sluice/options.hpp>
#include <sluice/span.hpp>

#include "base/fail.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// What a transfer is for.
enum class Purpose {
  ordinary,
  /// One of the program's streams waits for it. It must then wait for nothing that a call into the
  /// GPU's runtime could hold up, so it uses neither staging memory nor a Registration.
  awaited_by_stream,
  /// Its memory is a buffer on the way, which a stream may wait for. So it too uses neither.
  through_buffer,
};

/// What is to be moved, with nothing said about how.
struct Transfer {
  Direction direction;
  Segments segments;
  Space space;
  Options options;
  Purpose purpose = Purpose::ordinary;
  /// For one chunk of a request: the bytes of all chunks, and of those after this one.
  std::uint64_t request_bytes = 0;
  std::uint64_t bytes_to_follow = 0;

  [[nodiscard]] bool reads() const { return direction == Direction::read; }
  /// Whether a GPU copies what the CPU reads.
  [[nodiscard]] bool feeds_device() const {
    return reads() && (!is_host_memory(space) || purpose == Purpose::through_buffer);
  }
};

/// Only a read writes through the result, and its span was not const.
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
