#pragma once

// Saving arrays without Kokkos. `ArrayWriter`, `Checkpoint` and `Series` are built on these
// classes.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <sluice/added_array.hpp>
#include <sluice/array_file.hpp>
#include <sluice/ranks.hpp>

namespace sluice {

/// Where a checkpoint or a series copies the values, so that the program can continue while the
/// file is written.
///
/// The snapshot's memory is allocated by the first save, and reused by later saves. With `pinned`
/// and `device`, arrays in host or pinned memory are copied to ordinary host memory within the
/// call.
enum class Snapshot {
  /// To pinned host memory. The stream waits for one copy over PCIe.
  pinned,
  /// To memory on the same GPU. The stream waits for one copy within the GPU.
  device,
  /// No snapshot is taken, so the save blocks until the file is written.
  none,
};

/// How many files hold the values of a checkpoint.
enum class Files {
  /// All ranks write to one file.
  one,
  /// The ranks of each machine write to a data file of their own, in a folder beside the
  /// checkpoint's main file. The main file refers to the data files through virtual datasets.
  per_host,
};

/// Options for a Checkpoint or a SpanCheckpoint.
struct CheckpointOptions {
  /// The number of intact checkpoints to keep, at least 1. An old checkpoint is removed only when
  /// this many newer ones are durable, so the disk needs room for `keep + 1`. Rank 0's value
  /// applies.
  unsigned keep = 2;
  /// Where `save` copies the values.
  Snapshot snapshot = Snapshot::pinned;
  /// The path and the tuning parameters of the reads and writes.
  Options transfer{};
  /// Whether `restore` accepts arrays that have no checksums, as in a file that `h5repack` has
  /// rewritten.
  bool restore_unverified = false;
  /// Whether every array is compressed losslessly, as by `AddedArray::compressed()`. `save` then
  /// blocks until the arrays are compressed.
  bool compress = false;
  /// Whether the ranks write one file, or one data file per machine. Rank 0's value applies.
  /// `restore` reads both kinds of checkpoint, whatever this option says.
  Files files = Files::one;
};

/// Options for a Series or a SpanSeries.
struct SeriesOptions {
  /// Where `write` copies the values.
  Snapshot snapshot = Snapshot::pinned;
  /// The path and the tuning parameters of the writes.
  Options transfer{};
};

/// An ArrayWriter for programs that do not use Kokkos. It takes a `ConstArraySpan` in place of a
/// View, and a Stream in place of an execution space instance.
///
/// The file formats, the collective calls and the errors are those of ArrayWriter. The values are
/// read by the commit, so the memory of each span must stay alive until the commit has ended. The
/// writer itself keeps the memory of a Buffer alive.
class SpanWriter final : public SpanAdder<ConstArraySpan> {
 public:
  /// How a SpanWriter interprets its file name.
  enum class Naming {
    /// The extension selects the format. If the name is a symbolic link, the file that it points to
    /// is replaced.
    own,
    /// As in the safetensors package: the format is safetensors whatever the extension, and a
    /// symbolic link is itself replaced. The file that the link points to, which may belong to a
    /// shared model cache, is left alone.
    as_safetensors,
  };

  /// Starts a new file, which gets its name at the commit.
  /// @param file The path of the file.
  /// @param options The path and the tuning parameters.
  /// @param naming How `file` is interpreted.
  /// @throws sluice::Error As the constructor of ArrayWriter does.
  explicit SpanWriter(const std::string& file, const Options& options = {},
                      Naming naming = Naming::own)
      : SpanWriter(detail::Ranks{}, file, options, naming) {}

  /// Starts a new file that several ranks write together. The call is collective.
  /// @param file The path of the file. For more than one rank, the format must be HDF5.
  /// @param communicator An `MPI_Comm`, which needs `<sluice/mpi.hpp>`. It must stay valid until
  ///   the last collective call on this object.
  /// @param options The path and the tuning parameters.
  /// @throws sluice::Error As the constructor of ArrayWriter does.
  template <detail::Communicator Communicator>
  SpanWriter(const std::string& file, Communicator communicator, const Options& options = {})
      : SpanWriter(detail::RanksOf<Communicator>::make(communicator), file, options, Naming::own) {}
  /// Takes over the file of `other`, which may then only be destroyed.
  /// @param other The object to move from.
  SpanWriter(SpanWriter&& other) noexcept;
  /// Drops the file if it has not been committed. If arrays were added and discard() was not
  /// called, it prints a warning to standard error.
  ~SpanWriter();

  /// Sets an attribute of the file.
  /// @tparam Value A string or a number. HDF5 also takes a `std::vector` of numbers. A `.npy` file
  ///   takes no attributes, and its commit fails if one is set.
  /// @param name The name of the attribute.
  /// @param value Its value.
  /// @throws sluice::Error `invalid_argument` if the writer has been committed or discarded.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    set_value(name, Attributes::value_of(value));
  }

  /// Waits for all earlier work on the arrays' devices, then writes the file. The file is durable
  /// under its name when the call returns. The call is collective.
  /// @return The number of bytes moved, per route.
  /// @throws sluice::Error As `ArrayWriter::commit()` does.
  Receipt commit();
  /// Like commit(), but waits only for the earlier work of the stream `after`.
  /// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
  /// @return The number of bytes moved, per route.
  Receipt commit(Stream after);

  /// Starts the commit in the background, after the earlier work of a stream. The call is
  /// collective, and so is `Request::wait()` on its result.
  ///
  /// Keep the arrays alive and unchanged until `Request::wait()` has returned.
  /// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
  /// @return The Request for the commit. It may outlive the writer.
  /// @throws sluice::Error As `ArrayWriter::commit_async()` does.
  Request commit_async(Stream after);
  /// Drops the new file without a warning, and leaves any existing file as it was. After a commit,
  /// it does nothing.
  void discard();

  /// @private For Sluice's own use.
  AddedArray add_named(detail::NamedSpan array) override;

 private:
  SpanWriter(detail::Ranks ranks, const std::string& file, const Options& options, Naming naming);
  void set_value(const std::string& name, const Attributes::Value& value);

  class State;
  std::unique_ptr<State> state_;
};

/// A Checkpoint for programs that do not use Kokkos. It takes an `ArraySpan` in place of a View,
/// and a Stream in place of an execution space instance.
///
/// The files, the collective calls and the errors are those of Checkpoint. Adding a name again
/// replaces the earlier array. The memory of each span must stay alive until the array is removed
/// or replaced, or the checkpoint is destroyed. The checkpoint itself keeps the memory of a Buffer
/// alive.
class SpanCheckpoint final : public SpanAdder<ArraySpan> {
 public:
  /// A function that `restore` calls with each checkpoint file that it tries, before it reads the
  /// arrays. See `Checkpoint::Preview`.
  using Preview = std::function<void(const ArrayFile&)>;

  /// Opens a checkpoint folder, and creates it if it is missing.
  /// @param folder The path of the folder.
  /// @param options How checkpoints are saved, kept and restored.
  /// @throws sluice::Error As the constructor of Checkpoint does.
  explicit SpanCheckpoint(const std::string& folder, const CheckpointOptions& options = {})
      : SpanCheckpoint(detail::Ranks{}, folder, options) {}

  /// Opens a checkpoint folder for several ranks. The call is collective.
  /// @param folder The path of the folder, which all ranks must see.
  /// @param communicator An `MPI_Comm`, which needs `<sluice/mpi.hpp>`. It must stay valid until
  ///   the last collective call on this object.
  /// @param options How checkpoints are saved, kept and restored.
  /// @throws sluice::Error As the constructor of Checkpoint does.
  template <detail::Communicator Communicator>
  SpanCheckpoint(const std::string& folder, Communicator communicator,
                 const CheckpointOptions& options = {})
      : SpanCheckpoint(detail::RanksOf<Communicator>::make(communicator), folder, options) {}
  /// Takes over the state of `other`, which may then only be destroyed.
  /// @param other The object to move from.
  SpanCheckpoint(SpanCheckpoint&& other) noexcept;
  /// Waits for the last save, and prints a failure to standard error. It uses no MPI.
  ~SpanCheckpoint();

  /// @copydoc Checkpoint::remove
  void remove(const std::string& name);

  /// Sets an attribute for all later saves. `restore` brings back the attributes that were saved.
  /// @tparam Value A string, a number or a `std::vector` of numbers.
  /// @param name The name of the attribute.
  /// @param value Its value.
  /// @throws sluice::Error `invalid_argument` if `name` is "step", empty, or longer than
  ///   `max_name_bytes`.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    set_value(name, Attributes::value_of(value));
  }
  /// @copydoc Checkpoint::get
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return attributes().get<Wanted>(name);
  }

  /// Takes a snapshot of the arrays, and writes it to a new checkpoint in the background, as
  /// `Checkpoint::save()` does. The call is collective.
  /// @param stream The snapshot is taken after the earlier work of this stream. Its later work may
  ///   modify the arrays at once.
  /// @param step The step number, which names the file.
  /// @throws sluice::Error As `Checkpoint::save()` does.
  void save(Stream stream, std::uint64_t step);
  /// @copydoc Checkpoint::wait
  Receipt wait();

  /// Reads the newest intact checkpoint into the arrays, as `Checkpoint::restore()` does. The call
  /// is collective, and the data is usable when it returns.
  /// @param after The stream whose work must finish before the arrays are written. The call waits
  ///   for it at the start, and again after each call of `preview`.
  /// @param preview An optional function that sees each checkpoint before it is read.
  /// @return The step of the checkpoint, or `std::nullopt` if the folder has no checkpoint.
  /// @throws sluice::Error As `Checkpoint::restore()` does.
  std::optional<std::uint64_t> restore(Stream after, const Preview& preview = {});

  /// Like the other overload, but reads the checkpoint of `step`, and tries no other.
  /// @param after The stream whose work must finish before the arrays are written.
  /// @param step The step to restore.
  /// @param preview An optional function that sees the checkpoint before it is read.
  /// @return The step of the checkpoint.
  /// @throws sluice::Error `invalid_argument` if the folder has no checkpoint of that step, and
  ///   `wrong_bytes` if that checkpoint is damaged.
  std::uint64_t restore(Stream after, std::uint64_t step, const Preview& preview = {});
  /// @copydoc Checkpoint::steps
  [[nodiscard]] std::vector<std::uint64_t> steps() const;
  /// @copydoc Checkpoint::passed_over
  [[nodiscard]] const std::vector<std::string>& passed_over() const;
  /// @copydoc Checkpoint::restored
  [[nodiscard]] const Receipt& restored() const;

  /// @private For Sluice's own use.
  AddedArray add_named(detail::NamedSpan array) override;
  /// @private For Sluice's own use.
  [[nodiscard]] const Attributes& attributes() const;

 private:
  SpanCheckpoint(detail::Ranks ranks, const std::string& folder, const CheckpointOptions& options);
  void set_value(const std::string& name, const Attributes::Value& value);

  class State;
  std::unique_ptr<State> state_;
};

/// A Series for programs that do not use Kokkos. It takes a `ConstArraySpan` in place of a View,
/// and a Stream in place of an execution space instance.
///
/// The files, the collective calls and the errors are those of Series. Adding a name again replaces
/// the earlier array. The memory of each span must stay alive until the array is removed or
/// replaced, or the series is destroyed. The series itself keeps the memory of a Buffer alive.
class SpanSeries final : public SpanAdder<ConstArraySpan> {
 public:
  /// Opens a series, and creates its folder if it is missing.
  /// @param name The path and prefix of the files. For "out/flow", step 40 is stored in
  ///   `out/flow-0000000040.h5`, and the index is `out/flow.xdmf`.
  /// @param options How the steps are written.
  /// @throws sluice::Error As the constructor of Series does.
  explicit SpanSeries(const std::string& name, const SeriesOptions& options = {})
      : SpanSeries(detail::Ranks{}, name, options) {}

  /// Opens a series for several ranks. The call is collective.
  /// @param name The path and prefix of the files, in a folder that all ranks must see.
  /// @param communicator An `MPI_Comm`, which needs `<sluice/mpi.hpp>`. It must stay valid until
  ///   the last collective call on this object.
  /// @param options How the steps are written.
  /// @throws sluice::Error As the constructor of Series does.
  template <detail::Communicator Communicator>
  SpanSeries(const std::string& name, Communicator communicator, const SeriesOptions& options = {})
      : SpanSeries(detail::RanksOf<Communicator>::make(communicator), name, options) {}
  /// Takes over the state of `other`, which may then only be destroyed.
  /// @param other The object to move from.
  SpanSeries(SpanSeries&& other) noexcept;
  /// Waits for the last step, and prints a failure to standard error. It uses no MPI.
  ~SpanSeries();

  /// Sets the coordinates of one axis of the grid, and replaces any coordinate of the same name.
  /// @param name The name of the coordinate and of its dimension, such as "x".
  /// @param positions The positions along the whole axis. They must be the same on all ranks.
  /// @return A handle that sets how the coordinate is stored.
  /// @throws sluice::Error `invalid_argument` if `positions` is empty, or `name` is not valid, is
  ///   "time" or is the name of an array.
  AddedArray coordinate(const std::string& name, std::vector<double> positions);

  /// Adds the positions of this rank's particles, as `Series::points()` does.
  /// @param name The name of the array.
  /// @param positions One row of 2 or 3 coordinates per particle.
  /// @param how The tag `sluice::concatenated`.
  /// @return A handle that sets how the array is stored.
  AddedArray points(const std::string& name, const ConstArraySpan& positions, Concatenated how) {
    return add_points({name, positions, nullptr, how});
  }
  /// @copydoc Series::time
  [[nodiscard]] AddedArray time() const;
  /// @copydoc Series::remove
  void remove(const std::string& name);

  /// Sets an attribute of the files of all later steps.
  /// @tparam Value A string, a number or a `std::vector` of numbers.
  /// @param name The name of the attribute.
  /// @param value Its value.
  /// @throws sluice::Error `invalid_argument` if `name` is "step", empty, or longer than
  ///   `max_name_bytes`.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    set_value(name, Attributes::value_of(value));
  }

  /// Takes a snapshot of the arrays, and writes it as one step in the background, as
  /// `Series::write()` does. The call is collective.
  /// @param stream The snapshot is taken after the earlier work of this stream. Its later work may
  ///   modify the arrays at once.
  /// @param step The step number, which names the file.
  /// @param time The simulation time of the step, which must be finite.
  /// @throws sluice::Error As `Series::write()` does.
  void write(Stream stream, std::uint64_t step, double time);
  /// @copydoc Series::wait
  Receipt wait();

  /// @private For Sluice's own use.
  AddedArray add_named(detail::NamedSpan array) override;
  /// @private For Sluice's own use.
  AddedArray add_points(detail::NamedSpan positions);

 private:
  SpanSeries(detail::Ranks ranks, const std::string& name, const SeriesOptions& options);
  void set_value(const std::string& name, const Attributes::Value& value);

  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice
