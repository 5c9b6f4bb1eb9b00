#pragma once

#include <filesystem>

#include "arrays/array_write.hpp"
#include "checkpoints/retention.hpp"

// Where the write of a checkpoint goes.
namespace sluice::detail {

/// That of a job with one rank.
class SoleCheckpointFile final : public NewFile {
 public:
  explicit SoleCheckpointFile(Retention retention);

  void publish() override;

 private:
  Retention retention_;
};

/// One rank's hold on a file that all ranks fill under a hidden name. No rank may use MPI in the
/// background, so they learn through the folder which of them has finished last. That one gives the
/// file its name.
class SharedCheckpointFile final : public Destination {
 public:
  /// On one rank.
  static void create(const std::filesystem::path& hidden, const Retention& retention);
  /// Removes what the ranks that have ended so far have left of a save that has failed.
  static void abandon(const std::filesystem::path& hidden) noexcept;

  SharedCheckpointFile(std::filesystem::path hidden, Retention retention, unsigned rank,
                       unsigned ranks);

  Storage open(std::uint64_t /*size*/) override { return storage_; }
  void publish() override;
  [[nodiscard]] std::filesystem::path name() const override { return retention_.file(); }

 private:
  [[nodiscard]] bool is_last_to_finish() const;

  std::filesystem::path hidden_;
  Retention retention_;
  unsigned rank_;
  unsigned ranks_;
  Storage storage_;
};

}  // namespace sluice::detail
