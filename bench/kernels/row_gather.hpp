#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <sluice/cache/cache_service.hpp>
#include <sluice/space.hpp>

#include "harness/distribution.hpp"

// The kernels of the `cache` suite. Each call blocks.
namespace sluice::bench {

/// A gather of table rows: request i copies the row at `offsets[i]` to `places + i * row_bytes`.
/// All pointers refer to memory that the kernel can access.
struct RowGather {
  Backend backend = Backend::host;
  std::uint64_t table_rows = 0;
  /// A multiple of 16.
  std::uint64_t row_bytes = 0;
  std::uint64_t requests = 0;
  /// The byte offset in the table of each request's row.
  std::uint64_t* offsets = nullptr;
  std::byte* places = nullptr;
};

SLUICE_FUNCTION std::uint64_t digest_of_row(const std::uint64_t* words, std::uint64_t count) {
  std::uint64_t digest = 0;
  for (std::uint64_t place = 0; place < count; ++place) digest += scramble(words[place] + place);
  return digest;
}

void draw_offsets(const RowGather& gather, Distribution distribution, std::uint64_t seed);
void gather_from_memory(const RowGather& gather, const std::byte* table);
/// The table offset of a gathered row with a wrong digest, if there is one. `digests` has one entry
/// per table row.
[[nodiscard]] std::optional<std::uint64_t> find_wrong_row(const RowGather& gather,
                                                          const std::uint64_t* digests);

/// The table, accessed through a `CachedArray`.
class CachedRows {
 public:
  CachedRows(const RowGather& shape, const Storage& storage, const CacheOptions& options);
  CachedRows(const CachedRows&) = delete;
  CachedRows& operator=(const CachedRows&) = delete;
  ~CachedRows();

  void prefetch_all();
  Receipt gather(const RowGather& gather);
  [[nodiscard]] CacheStatistics statistics() const;
  [[nodiscard]] CacheFootprint footprint() const;

 private:
  struct Array;
  std::unique_ptr<Array> array_;
};

}  // namespace sluice::bench
