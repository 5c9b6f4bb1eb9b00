#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sluice/kokkos/view_adder.hpp>

namespace sluice {

/// Saves a set of Views to a folder in the background, and restores them from the newest intact
/// checkpoint.
///
/// @code{.cpp}
/// sluice::Checkpoint checkpoint("run");
/// checkpoint.add("u", u);
/// std::uint64_t step = checkpoint.restore(exec).value_or(0);
/// while (step < steps) {
///   advance(exec, u);
///   if (++step % 10 == 0) checkpoint.save(exec, step);
/// }
/// checkpoint.wait();
/// @endcode
///
/// Each checkpoint is one HDF5 file with checksums, such as `run/step-0000000040.h5`. A kill or a
/// full disk leaves the earlier checkpoints as they were. The first save() locks the folder against
/// the saves of other jobs, until the Checkpoint is destroyed or the process ends.
///
/// **Lifetimes.** A Checkpoint keeps the allocation of each added View alive. Adding a name again
/// replaces the earlier View. If the program drops its last reference to an added View, for example
/// through `Kokkos::resize`, save() and restore() throw until the name is added again or removed.
/// That check does not apply to a View that was handed over as an rvalue. Sluice cannot detect a
/// swap of two Views, so add both again after a swap. The destructor waits for the last save, and
/// prints a failure to standard error.
///
/// **Ranks and threads.** The constructor, save(), wait() and restore() are collective, and a
/// failure on one rank is thrown on all ranks. All ranks must add the same names with the same
/// settings. No other member function uses MPI, and `MPI_THREAD_FUNNELED` is sufficient. Use a
/// Checkpoint from one thread at a time.
class Checkpoint : public detail::ViewAdder<SpanCheckpoint> {
 public:
  /// A function `void(const ArrayFile&)` that restore() calls with each checkpoint file that it
  /// tries, before it reads the arrays.
  ///
  /// The function may read from the file, allocate Views, and add or remove arrays. It must not
  /// call save() or restore(). If it throws an Error of the kind `wrong_bytes`, the checkpoint
  /// counts as damaged.
  using Preview = SpanCheckpoint::Preview;

  /// Opens a checkpoint folder, and creates it if it is missing.
  /// @param folder The path of the folder.
  /// @param options How checkpoints are saved, kept and restored.
  /// @throws sluice::Error `invalid_argument` if `folder` is empty or an option is outside its
  ///   limits, `io` if the folder cannot be created, and `unavailable` if Sluice was built without
  ///   libhdf5.
  explicit Checkpoint(const std::string& folder, const CheckpointOptions& options = {})
      : ViewAdder(SpanCheckpoint(folder, options)) {}

  /// Opens a checkpoint folder for several ranks. The call is collective, and throws the same
  /// errors as the other constructor.
  /// @param folder The path of the folder, which all ranks must see.
  /// @param communicator An `MPI_Comm`, which needs `<sluice/mpi.hpp>`. It must stay valid until
  ///   the last collective call on this object.
  /// @param options How checkpoints are saved, kept and restored.
  template <detail::Communicator Communicator>
  Checkpoint(const std::string& folder, Communicator communicator,
             const CheckpointOptions& options = {})
      : ViewAdder(SpanCheckpoint(folder, communicator, options)) {}

  /// Removes an array from all later saves and restores.
  /// @param name The name under which the array was added.
  /// @throws sluice::Error `invalid_argument` if there is no array of that name.
  void remove(const std::string& name) { spans_.remove(name); }

  /// Returns an attribute that `set` has set, or that restore() has brought back.
  /// @tparam Wanted `std::string`, an arithmetic type, or a `std::vector` of an arithmetic type.
  /// @param name The name of the attribute.
  /// @throws sluice::Error `invalid_argument` if there is no such attribute, or `Wanted` cannot
  ///   hold its value.
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return spans_.get<Wanted>(name);
  }

  /// Takes a snapshot of the Views, and writes it to a new checkpoint in the background. The call
  /// is collective.
  ///
  /// The call first waits for the previous save. The snapshot is taken after the earlier work of
  /// `exec`, and later work on `exec` may modify the Views at once. The file then becomes durable
  /// and takes its name with no further call.
  ///
  /// For Views in GPU memory, the call does not wait for `exec`, unless an array is compressed, the
  /// snapshot is `Snapshot::none`, or several ranks must compare a shared face or a replicated
  /// array. A host execution space is fenced.
  /// @param exec The execution space instance that works on the Views.
  /// @param step The step number, which names the file.
  /// @throws sluice::Error `invalid_argument` if the folder has a later step, the program has
  ///   dropped an added View or added it before allocating it, two names refer to the same memory,
  ///   or the ranks disagree about the step or the arrays.
  /// @throws sluice::Error `unavailable` if another job holds the folder, or has saved in it since
  ///   this object was constructed or last restored.
  /// @throws sluice::Error The failure of the previous save, if wait() has not thrown it.
  template <detail::ExecutionSpace Exec>
  void save(const Exec& exec, std::uint64_t step) {
    const detail::Region region("sluice::Checkpoint::save");
    spans_.save(detail::stream_of(exec), step);
  }

  /// Blocks until the last save is durable. The call is collective.
  /// @return The receipt of this rank's part of the last save.
  /// @throws sluice::Error The failure of the last save, such as `io` for a full disk.
  Receipt wait() { return spans_.wait(); }

  /// Reads the newest intact checkpoint into the Views, and brings back its attributes. The call is
  /// collective, and the data is usable when it returns.
  ///
  /// The call first waits for the previous save. It verifies the checksums of all values that it
  /// reads. If a checkpoint is damaged, the call reports it on standard error and in passed_over(),
  /// and tries the next older one. The number of ranks may differ from that of the save.
  /// @param exec The execution space instance that works on the Views. It is fenced at the start,
  ///   and again after each call of `preview`.
  /// @param preview An optional function that sees each checkpoint before it is read, and may
  ///   allocate and add the Views for it.
  /// @return The step of the checkpoint, or `std::nullopt` if the folder has no checkpoint.
  /// @throws sluice::Error `invalid_argument` if the checkpoint lacks an added array, stores it
  ///   with another type or shape, or has no checksums for it, or if an added View is const or has
  ///   been dropped. No View has been modified in these cases.
  /// @throws sluice::Error `wrong_bytes` if all checkpoints are damaged, or if the newest is
  ///   damaged and an older one does not match the Views. The contents of the Views are then
  ///   unspecified.
  template <detail::ExecutionSpace Exec>
  std::optional<std::uint64_t> restore(const Exec& exec, const Preview& preview = {}) {
    const detail::Region region("sluice::Checkpoint::restore");
    return spans_.restore(Stream{}, fenced(exec, preview));
  }

  /// Reads the checkpoint of one step, and tries no other. In all else it is like the other
  /// overload.
  ///
  /// If the folder has later checkpoints, the next save() of an earlier step than theirs renames
  /// them, instead of throwing.
  /// @param exec The execution space instance that works on the Views. It is fenced.
  /// @param step The step to restore.
  /// @param preview An optional function that sees the checkpoint before it is read.
  /// @return The step of the checkpoint.
  /// @throws sluice::Error `invalid_argument` if the folder has no checkpoint of that step, or the
  ///   checkpoint does not match the Views, and `wrong_bytes` if the checkpoint is damaged.
  template <detail::ExecutionSpace Exec>
  std::uint64_t restore(const Exec& exec, std::uint64_t step, const Preview& preview = {}) {
    const detail::Region region("sluice::Checkpoint::restore");
    return spans_.restore(Stream{}, step, fenced(exec, preview));
  }

  /// Returns the steps of the checkpoints in the folder, in ascending order. It does not verify the
  /// files, and is not collective.
  [[nodiscard]] std::vector<std::uint64_t> steps() const { return spans_.steps(); }
  /// Returns one message per checkpoint that the last restore() skipped, newest first. Each message
  /// says what was wrong.
  [[nodiscard]] const std::vector<std::string>& passed_over() const { return spans_.passed_over(); }
  /// Returns the receipt of this rank's part of the last restore().
  [[nodiscard]] const Receipt& restored() const { return spans_.restored(); }

 private:
  /// Fences `exec`, and returns a preview that fences it again after each call of `preview`.
  template <class Exec>
  static Preview fenced(const Exec& exec, const Preview& preview) {
    constexpr const char* label = "sluice::Checkpoint::restore: kernels may still use the arrays";
    detail::fence(exec, label);
    if (!preview) return {};
    return [&](const ArrayFile& file) {
      preview(file);
      detail::fence(exec, label);
    };
  }
};

}  // namespace sluice
