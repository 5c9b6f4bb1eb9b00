#pragma once

#include <sluice/saving.hpp>

#include "writers/chunk_snapshot.hpp"
#include "writers/joint_plan.hpp"
#include "writers/shared_file.hpp"
#include "writers/snapshot.hpp"

namespace sluice::detail {

/// What `ArrayWriter`, `Checkpoint` and `Series` each add to the writer that they share.
class Front {
 public:
  virtual ~Front() = default;

  /// In the order of their names. They must last until the save has returned.
  [[nodiscard]] virtual std::vector<const NamedSpan*> arrays() = 0;
  /// On rank 0, whenever the shapes have changed.
  virtual void arrange(std::span<PlannedArray> /*arrays*/) const {}
  /// On rank 0, before any file is made. It may refuse the save, or add words for each rank.
  virtual void plan(const FileLayout& /*layout*/, std::span<Words> /*answers*/) {}
  /// On rank 0: how the name begins under which several ranks fill the file.
  [[nodiscard]] virtual std::string hidden_prefix() const = 0;
  /// On each rank, with its words from `plan`.
  [[nodiscard]] virtual std::shared_ptr<Publication> publication(WordReader& /*words*/) {
    return std::make_shared<Publication>();
  }
  /// On rank 0, once all ranks know that the file has its name.
  virtual void note_saved(std::uint64_t /*size*/, const std::string& /*data_folder*/) {}
};

/// Writes files of arrays from any number of ranks. Each rank describes its part to rank 0, which
/// lays the file out and tells each where its values go. A save takes one `minimum`, one `gather`
/// and one `scatter`.
class JointWriter {
 public:
  using Call = RankGroup::Call;

  struct Settings {
    Format format = Format::hdf5;
    Snapshot snapshot = Snapshot::none;
    Options transfer{};
    Files files = Files::one;
    /// Whether more files of the same shapes may follow.
    bool is_repeated = false;
  };

  struct Save {
    Front& front;
    std::filesystem::path file;
    /// No longer fresh once the save has begun.
    OwnAttributes& attributes;
    std::optional<std::uint64_t> step{};
    /// For a writer that is alone, if it has made its file already.
    std::unique_ptr<SoleFile> made{};
  };

  /// All ranks make it together. Rank 0 runs `prepare`.
  JointWriter(Ranks ranks, const Settings& settings, const std::function<void()>& prepare);

  [[nodiscard]] const RankGroup& group() const { return group_; }

  /// Begins a public call on all ranks. It concludes the last save, and throws what that has met.
  void begin(Call call);
  /// After `begin`. Takes the values after the earlier work of `stream`, and goes on in the
  /// background. `front` must last until the next `begin`.
  void start(Stream stream, Save save);
  /// The receipt of the last save, having concluded it.
  Receipt wait();

  // The steps of `start` and `begin`, for a front that runs the write itself.

  /// Once this has returned on one rank, it has on all. A later failure is the write's.
  [[nodiscard]] std::unique_ptr<ArrayWrite> prepare(Stream stream, Save save);
  [[nodiscard]] Request submit(Stream stream, std::unique_ptr<ArrayWrite> write) const;
  /// `outcome` gives this rank's receipt of the prepared write, or throws its failure.
  Receipt conclude(Call call, const std::function<Receipt()>& outcome);

 private:
  class Saving;

  /// A save that has been prepared and not concluded.
  struct Pending {
    Front* front;
    std::filesystem::path file;
    std::filesystem::path hidden{};
    std::shared_ptr<Publication> publication{};
    /// Of the file, on rank 0. A write that compresses as it goes sets it at its end.
    std::shared_ptr<std::uint64_t> size = std::make_shared<std::uint64_t>();
  };

  Settings settings_;
  RankGroup group_;
  SnapshotMemory snapshot_{{settings_.snapshot, settings_.transfer.path}};
  ChunkSnapshot chunk_snapshot_{{settings_.snapshot, settings_.transfer.path}};
  FacesByName faces_;
  /// A write that compresses as it goes needs it in the background.
  std::shared_ptr<JointPlan> plan_ = std::make_shared<JointPlan>();
  std::optional<Pending> pending_;
  Receipt saved_;
  /// Last, since its end waits for the write.
  Request request_;
};

}  // namespace sluice::detail
