#include "kernels/row_gather.hpp"

#include <sluice/kokkos/cached_array.hpp>

#include "kernels/on_backend.hpp"

// Not in an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::bench {

template <class Exec>
using Requests = Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>, ManyThreads>;

template <class Kernel>
void run_for_each(const char* label, Backend backend, std::uint64_t count, const Kernel& kernel) {
  on_backend(backend, [&]<class Exec>(const Exec& exec) {
    Kokkos::parallel_for(label, Requests<Exec>(exec, 0, static_cast<std::int64_t>(count)), kernel);
  });
}

inline void await_kernels(Backend backend) {
  on_backend(backend,
             [](const auto& exec) { detail::fence(exec, "sluice bench: a gather's end"); });
}

struct DrawKernel {
  KOKKOS_FUNCTION void operator()(std::int64_t request) const {
    gather.offsets[request] = draw(request) * gather.row_bytes;
  }

  RowGather gather;
  Draw draw;
};

void draw_offsets(const RowGather& gather, Distribution distribution, std::uint64_t seed) {
  run_for_each("sluice bench: draw rows", gather.backend, gather.requests,
               DrawKernel{gather, Draw(distribution, gather.table_rows, seed)});
  await_kernels(gather.backend);
}

/// Gathers as a tuned GPU program would: neighbouring threads take neighbouring chunks, and each
/// thread keeps several loads in flight.
struct ChunkKernel {
  static constexpr std::uint32_t together = 4;

  KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    Kokkos::Array<detail::Chunk, together> chunks;
    for (std::uint32_t i = 0; i < together; ++i) {
      const std::uint32_t chunk = static_cast<std::uint32_t>(thread) + i * threads;
      if (chunk < chunk_count) {
        chunks[i] = reinterpret_cast<const detail::Chunk*>(
            table + gather.offsets[chunk / chunks_in_row])[chunk % chunks_in_row];
      }
    }
    for (std::uint32_t i = 0; i < together; ++i) {
      const std::uint32_t chunk = static_cast<std::uint32_t>(thread) + i * threads;
      if (chunk < chunk_count) reinterpret_cast<detail::Chunk*>(gather.places)[chunk] = chunks[i];
    }
  }

  RowGather gather;
  const std::byte* table;
  std::uint32_t chunks_in_row =
      static_cast<std::uint32_t>(gather.row_bytes / sizeof(detail::Chunk));
  std::uint32_t chunk_count = static_cast<std::uint32_t>(gather.requests * chunks_in_row);
  /// Rounded up to whole wavefronts.
  std::uint32_t threads = (chunk_count / (64 * together) + 1) * 64;
};

struct RowKernel {
  KOKKOS_FUNCTION void operator()(std::int64_t request) const {
    memcpy(gather.places + request * gather.row_bytes, table + gather.offsets[request],
           gather.row_bytes);
  }

  RowGather gather;
  const std::byte* table;
};

void gather_from_memory(const RowGather& gather, const std::byte* table) {
  if (gather.backend == Backend::host) {
    run_for_each("sluice bench: gather", gather.backend, gather.requests, RowKernel{gather, table});
  } else {
    const ChunkKernel kernel{gather, table};
    run_for_each("sluice bench: gather", gather.backend, kernel.threads, kernel);
  }
  await_kernels(gather.backend);
}

struct CheckKernel {
  KOKKOS_FUNCTION void operator()(std::int64_t request, std::uint64_t& wrong) const {
    const std::uint64_t offset = gather.offsets[request];
    const auto* row =
        reinterpret_cast<const std::uint64_t*>(gather.places + request * gather.row_bytes);
    if (digest_of_row(row, gather.row_bytes / 8) != digests[offset / gather.row_bytes] &&
        offset < wrong)
      wrong = offset;
  }

  RowGather gather;
  const std::uint64_t* digests;
};

std::optional<std::uint64_t> find_wrong_row(const RowGather& gather, const std::uint64_t* digests) {
  std::uint64_t wrong = 0;
  on_backend(gather.backend, [&]<class Exec>(const Exec& exec) {
    Kokkos::parallel_reduce("sluice bench: check rows",
                            Requests<Exec>(exec, 0, static_cast<std::int64_t>(gather.requests)),
                            CheckKernel{gather, digests}, Kokkos::Min<std::uint64_t>(wrong));
  });
  return wrong < gather.table_rows * gather.row_bytes ? std::optional(wrong) : std::nullopt;
}

struct CachedKernel {
  KOKKOS_FUNCTION void operator()(std::int64_t request) const {
    (void)table.read(gather.places + request * gather.row_bytes, gather.offsets[request],
                     gather.row_bytes);
  }

  RowGather gather;
  CachedValues<std::byte> table;
};

struct CachedRows::Array {
  CachedArray<std::byte> bytes;
};

CachedRows::CachedRows(const RowGather& shape, const Storage& storage, const CacheOptions& options)
    : array_(on_backend(shape.backend, [&](const auto& exec) {
        return std::make_unique<Array>(
            Array{{exec, storage, 0, shape.table_rows * shape.row_bytes, options}});
      })) {}

CachedRows::~CachedRows() = default;

void CachedRows::prefetch_all() {
  array_->bytes.prefetch(0, array_->bytes.size());
  (void)array_->bytes.finish();
}

Receipt CachedRows::gather(const RowGather& gather) {
  run_for_each("sluice bench: gather through a cache", gather.backend, gather.requests,
               CachedKernel{gather, array_->bytes.handle()});
  return array_->bytes.finish();
}

CacheStatistics CachedRows::statistics() const { return array_->bytes.statistics(); }
CacheFootprint CachedRows::footprint() const { return array_->bytes.footprint(); }

}  // namespace sluice::bench
