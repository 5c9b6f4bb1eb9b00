#pragma once

#include <cstdint>

#include <sluice/options.hpp>
#include <sluice/receipt.hpp>
#include <sluice/request.hpp>
#include <sluice/span.hpp>
#include <sluice/storage.hpp>
#include <sluice/stream.hpp>

// The pointer API. The destination comes first, and offsets count bytes.
namespace sluice {

/// Waits for all earlier work on the memory's device, then reads.
Receipt read(Span destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {});
/// Waits for the earlier work of `after` only, then reads.
Receipt read(Stream after, Span destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {});
/// Returns at once. The read starts when the earlier work of `after` has ended.
Request read_async(Stream after, Span destination, const Storage& source, std::uint64_t offset = 0,
                   const Options& options = {});

/// Cuts `rows` into as many equal parts as `offsets` holds `std::uint64_t`s, and fills each from
/// its offset. The offsets may be in any space. Waits for the earlier work of `after` only.
Receipt read_batch(Stream after, Span rows, const Storage& source, ConstSpan offsets,
                   const Options& options = {});
/// The same, after all earlier work on the devices of `rows` and `offsets`.
Receipt read_batch(Span rows, const Storage& source, ConstSpan offsets,
                   const Options& options = {});

/// Waits for all earlier work on the memory's device, then writes. A file grows as needed.
Receipt write(const Storage& destination, ConstSpan source, std::uint64_t offset = 0,
              const Options& options = {});
/// Waits for the earlier work of `after` only, then writes.
Receipt write(Stream after, const Storage& destination, ConstSpan source, std::uint64_t offset = 0,
              const Options& options = {});
/// Returns at once. The write starts when the earlier work of `after` has ended.
Request write_async(Stream after, const Storage& destination, ConstSpan source,
                    std::uint64_t offset = 0, const Options& options = {});

namespace detail {

/// As `read_async`, but starts only once `earlier`, which may be null, has ended too.
Request read_async_behind(const Request* earlier, Stream after, Span destination,
                          const Storage& source, std::uint64_t offset, const Options& options);

}  // namespace detail
}  // namespace sluice
