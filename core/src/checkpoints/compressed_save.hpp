#pragma once

#include "arrays/array_write.hpp"
#include "arrays/compression.hpp"
#include "checkpoints/chunk_snapshot.hpp"
#include "checkpoints/joint_plan.hpp"

namespace sluice::detail {

/// The compressed arrays of one save. Ranks cannot talk in the background, so they compress before
/// the file is laid out. The chunks of each then lie together, from a page on.
class CompressedSave {
 public:
  /// All ranks make it together, after the earlier work of `stream`. It takes the compressed Views
  /// out of `plan.own`. With no snapshot their chunks are only measured, and are made again later.
  CompressedSave(const RankGroup& group, JointPlan& plan, Stream stream, ChunkSnapshot* snapshot,
                 const Options& options);

  /// On the rank that has laid the file out. Returns where the chunks of the first rank begin.
  std::uint64_t finish_frame(FileFrame& frame, JointPlan& plan) const;
  /// Once the boxes of `plan` have their places.
  void add_to(ArrayWrite& write, const JointPlan& plan, std::uint64_t first_offset) const;

 private:
  [[nodiscard]] std::uint64_t offset_of(std::size_t rank, std::uint64_t first_offset) const;

  unsigned rank_;
  const ChunkSnapshot* snapshot_;
  Options options_;
  std::shared_ptr<Compression> compression_;
  /// For each rank the bytes of its chunks, and then the offset and the size of each.
  std::vector<Words> said_;
};

}  // namespace sluice::detail
