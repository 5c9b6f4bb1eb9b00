#pragma once

#include <filesystem>

#include <sluice/saving.hpp>

#include "formats/description.hpp"
#include "writers/rank_group.hpp"

namespace sluice::detail {

/// The collective read of one checkpoint. Rank 0 reads the metadata. It sends every other rank the
/// names and shapes, and later the locations of only those boxes that the rank needs.
class CollectiveRestore {
 public:
  /// Collective. Ranks other than 0 run `refresh` before they open the file.
  CollectiveRestore(const RankGroup& group, const std::filesystem::path& name,
                    const CheckpointOptions& options, const std::function<void()>& refresh);

  [[nodiscard]] const ArrayFile& file() const { return *file_; }

  /// Collective. No rank changes a View unless the Views of all ranks match the file.
  Receipt read(const std::function<std::vector<const NamedSpan*>()>& take_views);
  /// On rank 0, whether the ranks together have requested at least as many values as each array
  /// has.
  [[nodiscard]] bool has_read_all() const { return has_read_all_; }

 private:
  [[nodiscard]] Words summarize();
  void take_summary(const Words& summary);
  void answer(std::span<const Words> questions, std::span<Words> answers);

  const RankGroup& group_;
  std::filesystem::path name_;
  const CheckpointOptions& options_;
  std::optional<ArrayFile> file_;
  /// On rank 0, the arrays in the form that it sends. Empty if each rank has to describe the file
  /// itself.
  ArrayMap listable_;
  /// The file, on a rank that receives the descriptions from rank 0.
  std::shared_ptr<const OpenFile> opened_;
  bool has_read_all_ = false;
};

}  // namespace sluice::detail
