#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <sluice/kokkos/typed_view.hpp>

namespace sluice {

/// A folder with the newest few states of some Views, each as one HDF5 file. On several ranks, all
/// of them call `save`, `wait` and `restore` together, and all get the same outcome.
class Checkpoint {
 public:
  /// Makes the folder if it is missing.
  explicit Checkpoint(const std::string& folder, const CheckpointOptions& options = {})
      : state_(folder, {}, options) {}
  /// With <sluice/mpi.hpp>, for an `MPI_Comm`, which must outlast the calls.
  template <class Communicator, class = decltype(&detail::RanksOf<Communicator>::make)>
  Checkpoint(const std::string& folder, Communicator communicator,
             const CheckpointOptions& options = {})
      : state_(folder, detail::RanksOf<Communicator>::make(communicator), options) {}

  /// Keeps the View, in place of any earlier one of that name. On several ranks it is the same on
  /// all, and that of rank 0 is saved.
  template <detail::KokkosView View>
  void add(const std::string& name, const View& view) {
    state_.add({name, detail::destination_of(view), detail::UntilFinalize<View>::make(view)});
  }

  /// The same for this rank's box of a larger array.
  template <detail::KokkosView View>
  void add(const std::string& name, const View& view, Placement placement) {
    state_.add({name, detail::destination_of(view), detail::UntilFinalize<View>::make(view),
                std::move(placement)});
  }

  /// A number or a text for the later saves. `restore` brings back those that were saved.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    if (name == detail::step_attribute)
      throw Error(ErrorKind::invalid_argument, "a checkpoint sets the attribute 'step' itself");
    state_.attributes().set(name, value);
  }
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return state_.attributes().get<Wanted>(name);
  }

  /// Takes the values after the earlier work of `exec`; its later work may change them at once. The
  /// file becomes durable and takes its name in the background. It begins with a `wait()`.
  template <detail::ExecutionSpace Exec>
  void save(const Exec& exec, std::uint64_t step) {
    const detail::Region region("sluice::Checkpoint::save");
    state_.save(detail::stream_of(exec), step);
  }

  /// Blocks until the last save is durable, and throws what that has met. The destructor waits too,
  /// but can only print a failure.
  Receipt wait() { return state_.wait(); }

  /// Fences `exec`, reads the newest whole checkpoint into the Views, and returns its step. Nothing
  /// if the folder has no checkpoint. Throws `wrong_bytes` if all are damaged.
  template <detail::ExecutionSpace Exec>
  std::optional<std::uint64_t> restore(const Exec& exec) {
    const detail::Region region("sluice::Checkpoint::restore");
    detail::fence(exec, "sluice::Checkpoint::restore: kernels may still use the arrays");
    return state_.restore();
  }

  /// What was wrong with each newer checkpoint that the last `restore` has tried.
  [[nodiscard]] const std::vector<std::string>& passed_over() const { return state_.passed_over(); }
  /// The receipt of the last `restore`.
  [[nodiscard]] const Receipt& restored() const { return state_.restored(); }

 private:
  detail::SpanCheckpoint state_;
};

}  // namespace sluice
