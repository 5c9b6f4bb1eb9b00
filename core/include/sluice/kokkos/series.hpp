#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <sluice/kokkos/view_adder.hpp>

namespace sluice {
namespace detail {

template <class View>
std::vector<double> positions_in(const View& view) {
  static_assert(rank_of<View> == 1, "a coordinate is a View of rank 1");
  // Only a packed View can be copied between two spaces.
  const Kokkos::View<typename View::non_const_value_type*, typename View::device_type> packed(
      "sluice::Series::coordinate", view.extent(0));
  Kokkos::deep_copy(packed, view);
  const auto copy = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), packed);
  return {copy.data(), copy.data() + copy.extent(0)};
}

}  // namespace detail

/// Output for analysis: a netCDF-4 file for each step, and one XDMF index over them for ParaView
/// and VisIt. Arrays on the grid are stored as `(time, z, y, x)`, whatever the order of their
/// Views' axes. On several ranks, all of them call `write` and `wait` together, and all get the
/// same outcome.
///
/// An added View takes the place of any earlier one of its name. Once the program has let go of it,
/// `write` refuses it, unless it was handed over as an rvalue.
class Series : public detail::ViewAdder<SpanSeries> {
 public:
  /// For "out/flow", the files are `out/flow-0000000040.h5` and `out/flow.xdmf`. Makes the folder
  /// if it is missing.
  explicit Series(const std::string& name, const SeriesOptions& options = {})
      : ViewAdder(SpanSeries(name, options)) {}
  /// With <sluice/mpi.hpp>, for an `MPI_Comm`, which must outlast the calls.
  template <detail::Communicator Communicator>
  Series(const std::string& name, Communicator communicator, const SeriesOptions& options = {})
      : ViewAdder(SpanSeries(name, communicator, options)) {}

  /// The positions along one whole axis of the grid, which are the same on all ranks. It fences,
  /// and copies them as doubles.
  template <detail::ArrayContainer Container>
  AddedArray coordinate(const std::string& name, const Container& positions) {
    using namespace detail;
    static_assert(!is_member<Container>, "a coordinate is a View of rank 1");
    if constexpr (has_two_sides<Container>) {
      if (positions.need_sync_device()) return coordinate(name, positions.view_host());
    }
    return coordinate(name, positions_in(view_in(positions)));
  }
  AddedArray coordinate(const std::string& name, std::vector<double> positions) {
    return spans_.coordinate(name, std::move(positions));
  }

  /// Particles, with a row of 2 or 3 coordinates for each. Concatenated arrays of the same length
  /// are their values.
  template <detail::ArrayContainer Container>
  AddedArray points(const detail::AddedName& name, Container&& positions, Concatenated how,
                    const detail::UntilEndOfStatement& last = {}) {
    return spans_.add_points(detail::hold_one(name, std::forward<Container>(positions), how, last));
  }

  /// The coordinate `time`, for its attributes.
  [[nodiscard]] AddedArray time() const { return spans_.time(); }
  /// Later steps leave this array or coordinate out. Throws if there is none of that name.
  void remove(const std::string& name) { spans_.remove(name); }

  /// Takes the values after the earlier work of `exec`; its later work may change them at once. The
  /// file becomes durable and enters the index in the background. It begins with a `wait()`. This
  /// step replaces any that the series has, and all later ones leave the series.
  template <detail::ExecutionSpace Exec>
  void write(const Exec& exec, std::uint64_t step, double time) {
    const detail::Region region("sluice::Series::write");
    spans_.write(detail::stream_of(exec), step, time);
  }

  /// Blocks until the last step is durable, and throws what that has met. The destructor waits too,
  /// but can only print a failure.
  Receipt wait() { return spans_.wait(); }
};

}  // namespace sluice
