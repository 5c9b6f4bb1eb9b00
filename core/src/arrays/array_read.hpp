#pragma once

#include <map>
#include <memory>
#include <vector>

#include "arrays/array_task.hpp"
#include "arrays/tiled_box.hpp"
#include "schedule/operation.hpp"

namespace sluice::detail {

/// The read of some stored arrays into Views.
class ArrayRead final : public ArrayTask {
 public:
  /// Throws unless each View has its array's type, and its shape or, with a start, a place in it.
  /// Nothing moves before `start`. The arrays' descriptions must outlast this read.
  ArrayRead(std::span<const ArrayPart> parts, const Options& options);

  /// It must then run on the caller's thread.
  [[nodiscard]] bool needs_decoder() const { return !decoded_.boxes.empty(); }
  /// All of its work, if that is one plain transfer. It has none left afterwards.
  [[nodiscard]] std::unique_ptr<Operation> take_plain_transfer();

  [[nodiscard]] std::uint64_t bytes() const override { return bytes_; }
  [[nodiscard]] int node() const override { return node_; }
  [[nodiscard]] Direction direction() const override { return Direction::read; }
  Receipt start(const std::atomic<bool>* is_cancelled) override;
  [[nodiscard]] bool has_settled() override {
    return plain_.empty() || plain_.back()->has_settled();
  }
  void settle() override;

 private:
  struct Source {
    const ArrayDescription* array;
    /// Those of the blocks from `first_block` on.
    std::vector<std::uint64_t> checksums{};
    std::uint64_t first_block = 0;
  };
  /// Side by side.
  struct Tiled {
    std::vector<TiledBox> boxes;
    std::vector<Source> sources;
  };

  void add(const ArrayPart& part);
  void add_plain(const OpenFile& file, const ShapedSpan& memory, std::uint64_t offset);
  void join_segments();
  void add_box(const ArrayDescription& array, const StoredBox& box, const ArrayMemory& memory);
  static void fetch_checksums(Tiled& tiled);
  Receipt read_tiled(Tiled& tiled, unsigned lanes, const std::atomic<bool>* is_cancelled) const;
  Receipt read_tile(const TiledBox& box, const Source& source, const Cells& tile,
                    TileCopier& copier) const;
  Receipt fetch(const TiledBox& box, const ArrayDescription& array, const Cells& tile,
                std::byte* packed, Purpose purpose) const;
  void require_current() const;
  void require_unchanged() const;

  Options options_;
  std::uint64_t bytes_ = 0;
  int node_ = any_node;
  /// Each with the segments that are still to be joined into one transfer.
  std::map<const OpenFile*, std::vector<Segment>> files_;
  std::vector<std::unique_ptr<Operation>> plain_;
  Tiled stored_;
  Tiled decoded_;
};

}  // namespace sluice::detail
