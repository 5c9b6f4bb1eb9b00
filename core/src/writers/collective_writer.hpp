#pragma once

#include <sluice/saving.hpp>

#include "writers/chunk_snapshot.hpp"
#include "writers/collective_plan.hpp"
#include "writers/shared_file.hpp"
#include "writers/snapshot.hpp"

namespace sluice::detail {

/// The hooks through which `ArrayWriter`, `Checkpoint` and `Series` customize the writer that they
/// share.
class SaveHooks {
 public:
  virtual ~SaveHooks() = default;

  /// The arrays to save, in name order. They must stay valid until the save returns.
  [[nodiscard]] virtual std::vector<const NamedSpan*> arrays() = 0;
  /// Called on rank 0 whenever the shapes have changed. May modify the planned arrays.
  virtual void arrange(std::span<PlannedArray> /*arrays*/) const {}
  /// Called on rank 0 before any file is created. May throw to reject the save, or append words to
  /// each rank's answer.
  virtual void plan(const FileLayout& /*layout*/, std::span<Words> /*answers*/) {}
  /// Called on rank 0. The prefix of the hidden name under which several ranks write the file.
  [[nodiscard]] virtual std::string hidden_prefix() const = 0;
  /// Called on each rank, with the words that `plan` appended for that rank.
  [[nodiscard]] virtual std::shared_ptr<Publication> publication(WordReader& /*words*/) {
    return std::make_shared<Publication>();
  }
  /// Called on rank 0, once all ranks know that the file has its final name.
  virtual void note_saved(std::uint64_t /*size*/, const std::string& /*data_folder*/) {}
};

/// Writes files of arrays from any number of ranks. Each rank describes its part to rank 0, which
/// lays out the file and tells each rank where its values go. A save takes three collectives: one
/// `minimum`, one `gather` and one `scatter`.
class CollectiveWriter {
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
    SaveHooks& hooks;
    std::filesystem::path file;
    /// The file's attributes. The save clears their `fresh` set.
    LocalAttributes& attributes;
    std::optional<std::uint64_t> step{};
    /// The file, if a single writer has created it already.
    std::unique_ptr<SingleWriterFile> created{};
  };

  /// Collective. Rank 0 runs `prepare`.
  CollectiveWriter(Ranks ranks, const Settings& settings, const std::function<void()>& prepare);

  [[nodiscard]] const RankGroup& group() const { return group_; }

  /// Begins a public call on all ranks. Concludes the previous save, and throws its error if it
  /// failed.
  void begin(Call call);
  /// Starts a save, after `begin`. The values are captured after the earlier work in `stream`, and
  /// the write continues in the background. `save.hooks` must stay valid until the next `begin`.
  void start(Stream stream, Save save);
  /// Concludes the last save, and returns its receipt.
  Receipt wait();

  // The individual steps of `start` and `begin`, for a caller that runs the write itself.

  /// Collective: it returns on all ranks or throws on all. Any later failure is reported by the
  /// write.
  [[nodiscard]] std::unique_ptr<ArrayWrite> prepare(Stream stream, Save save);
  [[nodiscard]] Request submit(Stream stream, std::unique_ptr<ArrayWrite> write) const;
  /// Collective. `outcome` returns this rank's receipt of the prepared write, or throws its error.
  Receipt conclude(Call call, const std::function<Receipt()>& outcome);

 private:
  class Saving;

  /// A save that has been prepared and not concluded.
  struct Pending {
    SaveHooks* hooks;
    std::filesystem::path file;
    std::filesystem::path hidden{};
    std::shared_ptr<Publication> publication{};
    /// The file's size, on rank 0. A write that compresses on the fly sets it when it ends.
    std::shared_ptr<std::uint64_t> size = std::make_shared<std::uint64_t>();
  };

  Settings settings_;
  RankGroup group_;
  SnapshotMemory snapshot_{{settings_.snapshot, settings_.transfer.path}};
  ChunkSnapshot chunk_snapshot_{{settings_.snapshot, settings_.transfer.path}};
  FacesByName faces_;
  /// Shared, because a write that compresses on the fly uses the plan in the background.
  std::shared_ptr<CollectivePlan> plan_ = std::make_shared<CollectivePlan>();
  std::optional<Pending> pending_;
  Receipt saved_;
  /// Declared last, since its destructor waits for the write, which uses the other members.
  Request request_;
};

}  // namespace sluice::detail
