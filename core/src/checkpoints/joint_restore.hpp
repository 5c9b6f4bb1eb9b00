#pragma once

#include <filesystem>

#include <sluice/saving.hpp>

#include "formats/description.hpp"
#include "writers/rank_group.hpp"

namespace sluice::detail {

/// The read of one checkpoint by all ranks. Rank 0 reads the metadata, and sends each other rank
/// the names and shapes, and then the places of just the boxes that it wants.
class JointRestore {
 public:
  /// All ranks make it together. The others run `refresh` before they open the file.
  JointRestore(const RankGroup& group, const std::filesystem::path& name,
               const CheckpointOptions& options, const std::function<void()>& refresh);

  [[nodiscard]] const ArrayFile& file() const { return *file_; }

  /// All ranks call it together. None changes a View unless all of them can.
  Receipt read(const std::function<std::vector<const NamedSpan*>()>& take_views);
  /// On rank 0: whether the ranks together have asked for as many values as each array has.
  [[nodiscard]] bool has_read_all() const { return has_read_all_; }

 private:
  [[nodiscard]] Words summarize();
  void take_summary(const Words& summary);
  void answer(std::span<const Words> questions, std::span<Words> answers);

  const RankGroup& group_;
  std::filesystem::path name_;
  const CheckpointOptions& options_;
  std::optional<ArrayFile> file_;
  /// On rank 0, the arrays as it sends them. Empty if each rank has to describe the file itself.
  ArrayMap listable_;
  /// On a rank that is sent them.
  std::shared_ptr<const OpenFile> opened_;
  bool has_read_all_ = false;
};

}  // namespace sluice::detail
