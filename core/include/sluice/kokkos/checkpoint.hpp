#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sluice/kokkos/view_adder.hpp>

namespace sluice {

/// A folder with the newest few states of some Views, each as one HDF5 file. On several ranks, all
/// of them call `save`, `wait` and `restore` together, and all get the same outcome. From its
/// first save on, no other job can save in the folder.
///
/// An added View takes the place of any earlier one of its name. Once the program has let go of it,
/// `save` and `restore` refuse it, unless it was handed over as an rvalue.
class Checkpoint : public detail::ViewAdder<SpanCheckpoint> {
 public:
  using Preview = SpanCheckpoint::Preview;

  /// Makes the folder if it is missing.
  explicit Checkpoint(const std::string& folder, const CheckpointOptions& options = {})
      : ViewAdder(SpanCheckpoint(folder, options)) {}
  /// With <sluice/mpi.hpp>, for an `MPI_Comm`, which must outlast the calls.
  template <detail::Communicator Communicator>
  Checkpoint(const std::string& folder, Communicator communicator,
             const CheckpointOptions& options = {})
      : ViewAdder(SpanCheckpoint(folder, communicator, options)) {}

  /// Later saves and restores leave this array out. Throws if there is none of that name.
  void remove(const std::string& name) { spans_.remove(name); }

  /// An attribute that has been set, or that `restore` has brought back.
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return spans_.get<Wanted>(name);
  }

  /// Takes the values after the earlier work of `exec`; its later work may change them at once. The
  /// file becomes durable and takes its name in the background. It begins with a `wait()`.
  template <detail::ExecutionSpace Exec>
  void save(const Exec& exec, std::uint64_t step) {
    const detail::Region region("sluice::Checkpoint::save");
    spans_.save(detail::stream_of(exec), step);
  }

  /// Blocks until the last save is durable, and throws what that has met. The destructor waits too,
  /// but can only print a failure.
  Receipt wait() { return spans_.wait(); }

  /// Fences `exec`, reads the newest intact checkpoint into the Views, and returns its step.
  /// Nothing if the folder has no checkpoint. Throws `wrong_bytes` if all are damaged. `preview` is
  /// shown each checkpoint before its values are read, and may allocate and add the Views for it.
  template <detail::ExecutionSpace Exec>
  std::optional<std::uint64_t> restore(const Exec& exec, const Preview& preview = {}) {
    const detail::Region region("sluice::Checkpoint::restore");
    return spans_.restore(Stream{}, fenced(exec, preview));
  }

  /// The same for the checkpoint of one step, which must be there. If the job then saves an earlier
  /// step than the folder has, the later checkpoints are set aside.
  template <detail::ExecutionSpace Exec>
  std::uint64_t restore(const Exec& exec, std::uint64_t step, const Preview& preview = {}) {
    const detail::Region region("sluice::Checkpoint::restore");
    return spans_.restore(Stream{}, step, fenced(exec, preview));
  }

  /// Those of the checkpoints in the folder, in ascending order. One rank may ask alone.
  [[nodiscard]] std::vector<std::uint64_t> steps() const { return spans_.steps(); }
  /// What was wrong with each newer checkpoint that the last `restore` has tried.
  [[nodiscard]] const std::vector<std::string>& passed_over() const { return spans_.passed_over(); }
  /// The receipt of the last `restore`.
  [[nodiscard]] const Receipt& restored() const { return spans_.restored(); }

 private:
  /// Fences `exec` now, and again after each preview.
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
