#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "arrays/tile_copier.hpp"
#include "arrays/tiling.hpp"
#include "base/workers.hpp"
#include "formats/description.hpp"
#include "plan/transfer.hpp"

// Values that are checked, or change their order, cannot simply be copied. They pass a tile at a
// time through the cache of one core, and each tile is a transfer of its own.
namespace sluice::detail {

/// A stored box and a View. Its indices count from the box's start, in the file's order of axes.
struct TiledBox {
  /// The two have some cells in common. Tiles are whole `chunk`s, or else whole checksum blocks.
  TiledBox(const StoredBox& box, bool is_by_columns, const ArrayMemory& view, Tiling::Size size,
           const std::optional<Index>& chunk = std::nullopt);

  [[nodiscard]] std::size_t cell_bytes() const { return memory.values.cell_bytes; }
  [[nodiscard]] std::uint64_t offset_of(const Index& index) const {
    return stored.offset + offset_by(row_major(extents, cell_bytes()), index);
  }

  /// Gives each block of a tile, with its number and the checksum that it has in `values`.
  void for_each_checksum(const Cells& tile, const Strided& values,
                         const std::function<void(const Index& start, std::uint64_t number,
                                                  std::uint64_t sum)>& visit) const;

  StoredBox stored;
  Index extents;
  ArrayMemory memory;
  Cells wanted;
  std::optional<Blocks> blocks;
  Tiling tiling;
};

/// Throws unless the options' path is one that may pass values through a buffer.
void require_path_for_tiles(const Options& options, const std::string& subject);

/// One transfer between host memory and the storage, on the calling lane alone. The planner takes
/// it for a part of `request_bytes`.
Receipt move_on_lane(StorageState& storage, Direction direction, const Segments& segments,
                     PageCache page_cache, Purpose purpose, std::uint64_t request_bytes);

using TileWork = std::function<Receipt(std::size_t box, const Cells& tile, TileCopier& copier)>;

/// Shares all tiles of all boxes among the lanes, and waits for their copies.
Receipt move_tiles(std::span<const TiledBox> boxes, const Team& team,
                   const std::atomic<bool>* is_cancelled, const TileWork& work);

}  // namespace sluice::detail
