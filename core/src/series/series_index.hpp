#pragma once

#include "series/xdmf.hpp"
#include "writers/shared_file.hpp"

namespace sluice::detail {

/// The names of a series' files.
class SeriesName {
 public:
  explicit SeriesName(const std::string& name);

  [[nodiscard]] std::filesystem::path folder() const { return path_.parent_path(); }
  /// The prefix of each step's file name.
  [[nodiscard]] std::string prefix() const { return path_.filename().string() + "-"; }
  [[nodiscard]] std::filesystem::path file_of(std::uint64_t step) const;
  [[nodiscard]] std::filesystem::path index() const { return path_.string() + ".xdmf"; }
  /// The name of a hidden file next to the index.
  [[nodiscard]] std::filesystem::path hidden(std::string_view suffix) const;
  /// The `work` phrase for the series' `FolderLock`.
  [[nodiscard]] std::string work() const;

 private:
  std::filesystem::path path_;
};

/// Adds a step to the XDMF index. After a kill at any moment, the index is intact and refers only
/// to files that exist and belong to it.
class IndexUpdate final : public Publication {
 public:
  IndexUpdate(SeriesName name, std::uint64_t step, IndexedStep entry)
      : name_(std::move(name)), step_(step), entry_(std::move(entry)) {}

  /// Removes this step and all later steps from the series, and prepares the next index.
  void before_naming(int fd) override;
  void after_naming() override;

 private:
  /// The hidden name of the next index, whose newest file may not have its final name yet.
  [[nodiscard]] std::filesystem::path next_index() const { return name_.hidden(".next"); }
  [[nodiscard]] XdmfSteps indexed_steps() const;

  SeriesName name_;
  std::uint64_t step_;
  IndexedStep entry_;
};

}  // namespace sluice::detail
