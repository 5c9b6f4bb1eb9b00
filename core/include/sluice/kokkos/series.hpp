#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <vector>

#include <sluice/kokkos/view_adder.hpp>

namespace sluice {
namespace detail {

/// Copies a rank-1 View in any memory space to the host, as doubles.
template <class View>
std::vector<double> positions_in(const View& view) {
  static_assert(rank_of<View> == 1, "a coordinate is a View of rank 1");
  // Kokkos can copy only a contiguous View between two memory spaces.
  const Kokkos::View<typename View::non_const_value_type*, typename View::device_type> packed(
      "sluice::Series::coordinate", view.extent(0));
  Kokkos::deep_copy(packed, view);
  const auto copy = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), packed);
  return {copy.data(), copy.data() + copy.extent(0)};
}

}  // namespace detail

/// Writes a time series for analysis and visualization in the background: one netCDF-4 file per
/// step, and one XDMF index for ParaView and VisIt.
///
/// @code{.cpp}
/// sluice::Series series("out/flow");
/// series.coordinate("x", x);
/// series.coordinate("y", y);
/// series.add("rho", rho).dimensions({"x", "y"}).compressed();
/// series.write(exec, step, time);  // once per output step
/// series.wait();
/// @endcode
///
/// Arrays on the grid are stored with the axes `(time, z, y, x)`, whatever the order of the View's
/// axes. An array as long as its coordinates holds point values, and an array that is one shorter
/// on every axis holds cell values. A step's file appears atomically and then enters the index, so
/// the index is valid after a kill. Only one job at a time can write a series.
///
/// The name of a series, an array or a dimension is UTF-8 of at most 255 bytes, with no colon,
/// slash, backslash or control character. It must not begin with a dot, or begin or end with a
/// space. An array has at most 7 axes.
///
/// **Lifetimes.** A Series holds its Views as a Checkpoint does. Adding a name again replaces the
/// earlier View and drops its settings. If the program drops its last reference to an added View,
/// write() throws until the name is added again or removed, unless the View was handed over as an
/// rvalue. The destructor waits for the last step, and prints a failure to standard error.
///
/// **Ranks and threads.** The constructor, write() and wait() are collective, and a failure on one
/// rank is thrown on all ranks. All ranks must add the same names with the same settings. Use a
/// Series from one thread at a time.
class Series : public detail::ViewAdder<SpanSeries> {
 public:
  /// Opens a series, and creates its folder if it is missing. An existing index is continued.
  /// @param name The path and prefix of the files. For "out/flow", step 40 is stored in
  ///   `out/flow-0000000040.h5`, and the index is `out/flow.xdmf`.
  /// @param options How the steps are written.
  /// @throws sluice::Error `invalid_argument` if the name is not valid or an option is outside its
  ///   limits, `io` if the folder cannot be created, and `unavailable` if Sluice was built without
  ///   libhdf5.
  explicit Series(const std::string& name, const SeriesOptions& options = {})
      : ViewAdder(SpanSeries(name, options)) {}

  /// Opens a series for several ranks. The call is collective, and throws the same errors as the
  /// other constructor.
  /// @param name The path and prefix of the files, in a folder that all ranks must see.
  /// @param communicator An `MPI_Comm`, which needs `<sluice/mpi.hpp>`. It must stay valid until
  ///   the last collective call on this object.
  /// @param options How the steps are written.
  template <detail::Communicator Communicator>
  Series(const std::string& name, Communicator communicator, const SeriesOptions& options = {})
      : ViewAdder(SpanSeries(name, communicator, options)) {}

  /// Sets the coordinates of one axis of the grid, and replaces any coordinate of the same name.
  ///
  /// The call fences all execution spaces and copies the positions as doubles, so later changes to
  /// the View have no effect.
  /// @param name The name of the coordinate and of its dimension, such as "x".
  /// @param positions A View or other container of rank 1, in any memory space, with the positions
  ///   along the whole axis. They must be the same on all ranks.
  /// @return A handle that sets how the coordinate is stored.
  /// @throws sluice::Error `invalid_argument` if `positions` is empty, or `name` is not valid, is
  ///   "time" or is the name of an array.
  template <detail::ArrayContainer Container>
  AddedArray coordinate(const std::string& name, const Container& positions) {
    using namespace detail;
    static_assert(!is_member<Container>, "a coordinate is a View of rank 1");
    if constexpr (is_dual<Container>) {
      if (positions.need_sync_device()) return coordinate(name, positions.view_host());
    }
    return coordinate(name, positions_in(view_in(positions)));
  }
  /// Like the overload for a View, but takes the positions from a vector and does not fence.
  /// @param name The name of the coordinate and of its dimension, such as "x".
  /// @param positions The positions along the whole axis. They must be the same on all ranks.
  /// @return A handle that sets how the coordinate is stored.
  AddedArray coordinate(const std::string& name, std::vector<double> positions) {
    return spans_.coordinate(name, std::move(positions));
  }

  /// Adds the positions of this rank's particles.
  ///
  /// Arrays that are added as `concatenated` and have the same global length become the values of
  /// these particles. If there are several kinds of particles, add the arrays of each kind directly
  /// after its positions.
  /// @param name The name of the array.
  /// @param positions A View or other container with one row of 2 or 3 coordinates per particle. It
  ///   is held as by `add`, and write() checks its shape.
  /// @param how The tag `sluice::concatenated`.
  /// @param last For Sluice's own use. Do not pass it.
  /// @return A handle that sets how the array is stored.
  /// @throws sluice::Error `invalid_argument` if `name` is not valid, is "time" or is the name of a
  ///   coordinate.
  template <detail::ArrayContainer Container>
  AddedArray points(const detail::AddedName& name, Container&& positions, Concatenated how,
                    const detail::UntilEndOfStatement& last = {}) {
    return spans_.add_points(detail::hold_one(name, std::forward<Container>(positions), how, last));
  }

  /// Returns a handle to the coordinate `time`, for setting its attributes, as in
  /// `series.time().set("units", "s")`.
  [[nodiscard]] AddedArray time() const { return spans_.time(); }

  /// Removes an array or a coordinate from all later steps.
  /// @param name The name under which the array or the coordinate was added.
  /// @throws sluice::Error `invalid_argument` if there is no array or coordinate of that name.
  void remove(const std::string& name) { spans_.remove(name); }

  /// Takes a snapshot of the Views, and writes it as one step in the background. The call is
  /// collective.
  ///
  /// The call first waits for the previous step. The snapshot is taken after the earlier work of
  /// `exec`, and later work on `exec` may modify the Views at once. The call blocks in the same
  /// cases as `Checkpoint::save()`. The file then becomes durable and enters the index with no
  /// further call.
  ///
  /// Writing a step again replaces it. Any later steps of the series leave the index, and their
  /// files get the suffix `.superseded`.
  /// @param exec The execution space instance that works on the Views.
  /// @param step The step number, which names the file.
  /// @param time The simulation time of the step.
  /// @throws sluice::Error `invalid_argument` if `time` is not finite, an array does not match its
  ///   coordinates, the program has dropped an added View, two names refer to the same memory, or
  ///   the ranks disagree about the step or the arrays.
  /// @throws sluice::Error `unavailable` if another job is writing the series.
  /// @throws sluice::Error The failure of the previous step, if wait() has not thrown it.
  template <detail::ExecutionSpace Exec>
  void write(const Exec& exec, std::uint64_t step, double time) {
    const detail::Region region("sluice::Series::write");
    spans_.write(detail::stream_of(exec), step, time);
  }
  /// @cond
  // Rejects `write(exec, time, step)`, which would give many steps the same file.
  template <detail::ExecutionSpace Exec, std::floating_point Step, class Time>
  void write(const Exec& exec, Step step, Time time) = delete;
  /// @endcond

  /// Blocks until the last step is durable. The call is collective.
  /// @return The receipt of this rank's part of the last step.
  /// @throws sluice::Error The failure of the last step, such as `io` for a full disk.
  Receipt wait() { return spans_.wait(); }
};

}  // namespace sluice
