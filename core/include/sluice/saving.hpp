#pragma once

// Saving arrays without Kokkos. `ArrayWriter`, `Checkpoint` and `Series` stand on this. With
// <sluice/mpi.hpp> each takes an `MPI_Comm`, which must outlast its calls.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <sluice/added_array.hpp>
#include <sluice/array_file.hpp>
#include <sluice/ranks.hpp>

namespace sluice {

/// Where a checkpoint or a series keeps the values while they are being written.
enum class Snapshot {
  pinned,  ///< in pinned host memory, which takes one copy over the link
  device,  ///< in the memory of their own GPU
  none,    ///< nowhere, so `save` returns only once the file is written
};

/// How many files hold the values of a checkpoint.
enum class Files {
  one,       ///< all ranks write to the checkpoint's own file
  per_host,  ///< the ranks of each machine have a data file, in a folder beside that file
};

struct CheckpointOptions {
  /// How many intact checkpoints stay in the folder.
  unsigned keep = 2;
  Snapshot snapshot = Snapshot::pinned;
  Options transfer{};
  /// Lets `restore` take arrays that have no checksums, as in a file that `h5repack` has made.
  bool restore_unverified = false;
  /// Stores every array `compressed()`. `save` then returns once it has compressed them.
  bool compress = false;
  Files files = Files::one;
};

struct SeriesOptions {
  Snapshot snapshot = Snapshot::pinned;
  Options transfer{};
};

/// Writes one file of arrays, which appears whole or not at all. The extension picks the format:
/// `.h5`, `.npy` or `.safetensors`. The commit takes the values, so no two names may have the same
/// memory, and the memory must last until the commit has ended. That of a `Buffer` does.
class SpanWriter final : public SpanAdder<ConstArraySpan> {
 public:
  /// safetensors' own writer has its format under any name, and replaces a symbolic link instead of
  /// the file behind it, which a cache of models may share.
  enum class Naming { own, as_safetensors };

  explicit SpanWriter(const std::string& file, const Options& options = {},
                      Naming naming = Naming::own)
      : SpanWriter(detail::Ranks{}, file, options, naming) {}
  /// All ranks make it and commit it together. Several ranks need HDF5.
  template <detail::Communicator Communicator>
  SpanWriter(const std::string& file, Communicator communicator, const Options& options = {})
      : SpanWriter(detail::RanksOf<Communicator>::make(communicator), file, options, Naming::own) {}
  SpanWriter(SpanWriter&& other) noexcept;
  ~SpanWriter();

  /// A text, a number, or in HDF5 a vector of numbers.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    set_value(name, Attributes::value_of(value));
  }

  /// Waits for all earlier work on the arrays' devices. On return the file is durable under its
  /// name.
  Receipt commit();
  /// Waits for the earlier work of `after` only.
  Receipt commit(Stream after);
  /// Starts after the earlier work of `after`. Leave the arrays alone until `wait()`, which all
  /// ranks call together.
  Request commit_async(Stream after);
  /// Gives the file up on purpose. A writer that ends with no commit and no such call is reported.
  void discard();

  AddedArray add_named(detail::NamedSpan array) override;

 private:
  SpanWriter(detail::Ranks ranks, const std::string& file, const Options& options, Naming naming);
  void set_value(const std::string& name, const Attributes::Value& value);

  class State;
  std::unique_ptr<State> state_;
};

/// A `Checkpoint` of spans. An array takes the place of any earlier one of its name. Its memory
/// must last until it is removed or the checkpoint ends. That of a `Buffer` does.
class SpanCheckpoint final : public SpanAdder<ArraySpan> {
 public:
  /// Is shown each checkpoint that `restore` is about to read, and may add and remove arrays.
  using Preview = std::function<void(const ArrayFile&)>;

  /// Makes the folder if it is missing.
  explicit SpanCheckpoint(const std::string& folder, const CheckpointOptions& options = {})
      : SpanCheckpoint(detail::Ranks{}, folder, options) {}
  template <detail::Communicator Communicator>
  SpanCheckpoint(const std::string& folder, Communicator communicator,
                 const CheckpointOptions& options = {})
      : SpanCheckpoint(detail::RanksOf<Communicator>::make(communicator), folder, options) {}
  SpanCheckpoint(SpanCheckpoint&& other) noexcept;
  ~SpanCheckpoint();

  /// Throws if there is no array of that name.
  void remove(const std::string& name);

  /// A number or a text for the later saves. `restore` brings back those that were saved.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    set_value(name, Attributes::value_of(value));
  }
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return attributes().get<Wanted>(name);
  }

  /// Takes the values after the earlier work of `stream`; its later work may change them at once.
  /// The file becomes durable and takes its name in the background. It begins with a `wait()`.
  void save(Stream stream, std::uint64_t step);
  /// Blocks until the last save is durable, and throws what that has met.
  Receipt wait();
  /// Waits for the earlier work of `after`, reads the newest intact checkpoint, and returns its
  /// step. Nothing if the folder has no checkpoint. Throws `wrong_bytes` if all are damaged.
  std::optional<std::uint64_t> restore(Stream after, const Preview& preview = {});
  /// The same for the checkpoint of one step, which must be there.
  std::uint64_t restore(Stream after, std::uint64_t step, const Preview& preview = {});
  /// Those of the checkpoints in the folder, in ascending order. One rank may ask alone.
  [[nodiscard]] std::vector<std::uint64_t> steps() const;
  /// What was wrong with each newer checkpoint that the last `restore` has tried.
  [[nodiscard]] const std::vector<std::string>& passed_over() const;
  /// The receipt of the last `restore`.
  [[nodiscard]] const Receipt& restored() const;

  // For Sluice's own use.
  AddedArray add_named(detail::NamedSpan array) override;
  [[nodiscard]] const Attributes& attributes() const;

 private:
  SpanCheckpoint(detail::Ranks ranks, const std::string& folder, const CheckpointOptions& options);
  void set_value(const std::string& name, const Attributes::Value& value);

  class State;
  std::unique_ptr<State> state_;
};

/// A `Series` of spans. An array takes the place of any earlier one of its name. Its memory must
/// last until it is removed or the series ends. That of a `Buffer` does.
class SpanSeries final : public SpanAdder<ConstArraySpan> {
 public:
  /// For "out/flow", the files are `out/flow-0000000040.h5` and `out/flow.xdmf`. Makes the folder
  /// if it is missing.
  explicit SpanSeries(const std::string& name, const SeriesOptions& options = {})
      : SpanSeries(detail::Ranks{}, name, options) {}
  template <detail::Communicator Communicator>
  SpanSeries(const std::string& name, Communicator communicator, const SeriesOptions& options = {})
      : SpanSeries(detail::RanksOf<Communicator>::make(communicator), name, options) {}
  SpanSeries(SpanSeries&& other) noexcept;
  ~SpanSeries();

  /// The positions along one whole axis of the grid, which are the same on all ranks.
  AddedArray coordinate(const std::string& name, std::vector<double> positions);
  /// Particles, with a row of 2 or 3 coordinates for each. Concatenated arrays of the same length
  /// are their values.
  AddedArray points(const std::string& name, const ConstArraySpan& positions, Concatenated how) {
    return add_points({name, positions, nullptr, how});
  }
  /// The coordinate `time`, for its attributes.
  [[nodiscard]] AddedArray time() const;
  /// Throws if there is no array or coordinate of that name.
  void remove(const std::string& name);
  /// A text, a number or a vector of numbers for the later files.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    set_value(name, Attributes::value_of(value));
  }

  /// Takes the values after the earlier work of `stream`; its later work may change them at once.
  /// The file becomes durable and enters the index in the background. It begins with a `wait()`.
  void write(Stream stream, std::uint64_t step, double time);
  /// Blocks until the last step is durable, and throws what that has met.
  Receipt wait();

  // For Sluice's own use.
  AddedArray add_named(detail::NamedSpan array) override;
  AddedArray add_points(detail::NamedSpan positions);

 private:
  SpanSeries(detail::Ranks ranks, const std::string& name, const SeriesOptions& options);
  void set_value(const std::string& name, const Attributes::Value& value);

  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice
