#pragma once

// Transfers between Views and files of named arrays. `view(i, j, k)` is `array[i, j, k]`, whatever
// the layouts of the two.

#include <string>
#include <utility>

#include <sluice/kokkos/tools.hpp>
#include <sluice/kokkos/view_adder.hpp>

namespace sluice {
namespace detail {

template <class Exec, class View>
Request start_view_read(Order order, const Exec& exec, const View& view, const StoredArray& source,
                        const Options& options) {
  const ArraySpan destination = destination_of(view);
  const Stream stream = stream_of(exec);
  Request request = order == Order::in_stream ? enqueue_read(stream, destination, source, options)
                                              : read_async(stream, destination, source, options);
  request.keep_alive(
      UntilFinalize<ViewInFlight<ViewIn<View>>>::make(Direction::read, view_in(view)));
  note_read_into(view, false);
  return request;
}

/// A blocking read. The caller must have fenced.
template <class View>
Receipt read_view(const View& view, const StoredArray& source, const Options& options) {
  const ToolsCopy copy(Direction::read, view_in(view), source.name());
  const Receipt receipt = read(Stream{}, destination_of(view), source, options);
  note_read_into(view, true);
  return receipt;
}

/// Allocates an uninitialized View for `source`. `place` is empty, or one execution space instance.
template <class View, std::size_t... dynamic_axes, class... Place>
auto view_to_hold(const StoredArray& source, std::index_sequence<dynamic_axes...>,
                  const Place&... place) {
  using Made = std::conditional_t<is_read_only<View>, typename View::non_const_type, View>;
  StridedLayout components;
  if constexpr (has_components<View>) ComponentsIn<View>::add_axes(components);
  const auto extents =
      extents_to_hold(source, value_type_in<View>(), rank_of<View> + components.rank);
  std::size_t count = 1;
  for (int axis = 0; axis < rank_of<View>; ++axis) count *= extents[axis];
  require_room(space_v<typename View::memory_space>, count, sizeof(typename View::value_type),
               place_of(place)...);
  // The read checks the extents that are fixed at compile time.
  return Made(Kokkos::view_alloc(place..., Kokkos::WithoutInitializing, source.name()),
              extents[dynamic_axes]...);
}

template <class View>
using DynamicAxes = std::make_index_sequence<View::traits::dimension::rank_dynamic>;

}  // namespace detail

/// Fences all execution spaces, then reads a stored array into a View. The host and any kernel can
/// use the data when the call returns.
///
/// Both sides of a `DualView` are up to date afterwards.
/// @tparam View A `Kokkos::View`, `DualView`, `OffsetView`, `DynRankView` or Member, in any memory
///   space and layout.
/// @param destination The View or other container to fill. Its shape and element type must match
///   `source`, and its elements must not be const.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
template <detail::ArrayContainer View>
Receipt read(const View& destination, const StoredArray& source, const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence_all("sluice::read: kernels may still use the destination");
  return detail::read_view(destination, source, options);
}

/// Fences one execution space instance, then reads a stored array into a View. The host and any
/// kernel can use the data when the call returns.
/// @param exec The instance to fence.
/// @param destination The View or other container to fill. Its shape and element type must match
///   `source`, and its elements must not be const.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Receipt read(const Exec& exec, const View& destination, const StoredArray& source,
             const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence(exec, "sluice::read: kernels may still use the destination");
  return detail::read_view(destination, source, options);
}

/// Starts reading a stored array into a View in the background.
///
/// The read begins when the earlier work of `exec` has finished, and later work on `exec` does not
/// wait for it. Do not use the View until `Request::wait()` has returned. The request keeps the
/// View alive. For a `DualView`, the read fills the device side, and marks it as modified.
///
/// The call returns at once, except that it fences a host execution space, and that it reads an
/// array itself if the calling thread must decode it (see the overload for an `ArraySpan`).
/// @param exec The instance whose earlier work must finish first.
/// @param destination The View or other container to fill. Its shape and element type must match
///   `source`, and its elements must not be const.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
///   `Request::wait()` throws those that occur during the transfer.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Request read_async(const Exec& exec, const View& destination, const StoredArray& source,
                   const Options& options = {}) {
  const detail::Region region("sluice::read_async");
  return detail::start_view_read(detail::Order::after_stream, exec, destination, source, options);
}

/// Enqueues the read of a stored array, ordered as `Kokkos::deep_copy(exec, ...)` is: after the
/// earlier work of `exec` and before its later work.
///
/// The request keeps the View alive. Later kernels run even if the read fails, so always call
/// `Request::wait()`. The call blocks on a host execution space, and in the cases listed for the
/// overload for an `ArraySpan`. For a `DualView`, the read fills the device side, and marks it as
/// modified.
/// @param exec The instance in whose order the read runs.
/// @param destination The View or other container to fill. Its shape and element type must match
///   `source`, and its elements must not be const.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
///   `Request::wait()` throws those that occur during the transfer.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Request enqueue_read(const Exec& exec, const View& destination, const StoredArray& source,
                     const Options& options = {}) {
  const detail::Region region("sluice::enqueue_read");
  return detail::start_view_read(detail::Order::in_stream, exec, destination, source, options);
}

/// Allocates a View and reads a stored array into it. The call fences all execution spaces, and the
/// data is usable when it returns.
/// @tparam View The `Kokkos::View` type to return. Its rank must match the array, and so must its
///   element type unless `source` is `converted()`.
/// @param source The array to read. After `at()`, the View extends from that index to the end of
///   the array.
/// @param options The path and the tuning parameters.
/// @return The new View, whose label is the name of the array.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
template <detail::KokkosView View>
[[nodiscard]] View load(const StoredArray& source, const Options& options = {}) {
  auto view = detail::view_to_hold<View>(source, detail::DynamicAxes<View>());
  read(view, source, options);
  return view;
}

/// Like `load(source, options)`, but allocates the View on the device of `exec`, and fences only
/// `exec`.
/// @param exec The instance to allocate with and to fence.
/// @param source The array to read.
/// @param options The path and the tuning parameters.
/// @return The new View, whose label is the name of the array.
template <detail::KokkosView View, detail::ExecutionSpace Exec>
[[nodiscard]] View load(const Exec& exec, const StoredArray& source, const Options& options = {}) {
  auto view = detail::view_to_hold<View>(source, detail::DynamicAxes<View>(), exec);
  read(exec, view, source, options);
  return view;
}

/// Opens a file that holds exactly one array, and loads that array. The call fences all execution
/// spaces.
/// @tparam View The `Kokkos::View` type to return. Its rank and element type must match the array.
/// @param file The path of the file.
/// @param options The path and the tuning parameters.
/// @return The new View, whose label is the name of the array.
/// @throws sluice::Error `invalid_argument` unless the file has exactly one array. The call also
///   throws the errors of opening an ArrayFile and of reading a StoredArray.
template <detail::KokkosView View>
[[nodiscard]] View load(const std::string& file, const Options& options = {}) {
  return load<View>(ArrayFile(file).only_array(), options);
}

/// Writes one file of named arrays, which appears atomically when it is committed.
///
/// @code{.cpp}
/// sluice::ArrayWriter out("state.h5");
/// out.add("u", u);
/// out.set("time", 0.25);
/// out.commit();
/// @endcode
///
/// **Lifetimes.** `add` keeps a View's allocation alive, but the values are read only by the
/// commit. One View therefore cannot be added under two names. A writer commits once: after a
/// commit, successful or not, it accepts no more arrays. If a writer with arrays is destroyed with
/// neither a commit nor discard(), it writes nothing, and prints a warning to standard error.
///
/// **Ranks and threads.** The constructor and the commits are collective, and a failure on one rank
/// is thrown on all ranks. All ranks must add the same names with the same settings. Use an
/// ArrayWriter from one thread at a time.
class ArrayWriter : public detail::ViewAdder<SpanWriter> {
 public:
  /// Starts a new file, which gets its name at the commit. Until then, any existing file stays as
  /// it was.
  /// @param file The path of the file. Its extension selects the format: `.h5` or `.hdf5`,
  ///   `.safetensors`, or `.npy`, which holds one array.
  /// @param options The path and the tuning parameters.
  /// @throws sluice::Error `invalid_argument` if the extension names no format or an option is
  ///   outside its limits, `io` if the file cannot be created, and `unavailable` for HDF5 if Sluice
  ///   was built without libhdf5.
  explicit ArrayWriter(const std::string& file, const Options& options = {})
      : ViewAdder(SpanWriter(file, options)) {}

  /// Starts a new file that several ranks write together. The call is collective, and throws the
  /// same errors as the other constructor.
  /// @param file The path of the file. For more than one rank, the format must be HDF5.
  /// @param communicator An `MPI_Comm`, which needs `<sluice/mpi.hpp>`. It must stay valid until
  ///   the last collective call on this object.
  /// @param options The path and the tuning parameters.
  template <detail::Communicator Communicator>
  ArrayWriter(const std::string& file, Communicator communicator, const Options& options = {})
      : ViewAdder(SpanWriter(file, communicator, options)) {}

  /// Fences all execution spaces, then writes the file. The file is durable under its name when the
  /// call returns. The call is collective.
  ///
  /// A commit that fails leaves any existing file as it was.
  /// @return The number of bytes that this rank moved, per route.
  /// @throws sluice::Error `invalid_argument` if the writer has been committed or discarded, the
  ///   format cannot hold an array or an attribute, a converted value does not fit its type, or the
  ///   ranks disagree about the arrays.
  /// @throws sluice::Error `io` if the file cannot be written, and the other errors of a transfer,
  ///   which are listed under Storage.
  Receipt commit() {
    const detail::Region region("sluice::ArrayWriter::commit");
    detail::fence_all("sluice::ArrayWriter::commit: kernels may still fill the arrays");
    return spans_.commit(Stream{});
  }

  /// Like commit(), but fences only the execution space instance `exec`.
  /// @param exec The instance to fence.
  /// @return The number of bytes that this rank moved, per route.
  template <detail::ExecutionSpace Exec>
  Receipt commit(const Exec& exec) {
    const detail::Region region("sluice::ArrayWriter::commit");
    detail::fence(exec, "sluice::ArrayWriter::commit: kernels may still fill the arrays");
    return spans_.commit(Stream{});
  }

  /// Starts the commit in the background. The call is collective, and so is `Request::wait()` on
  /// its result.
  ///
  /// The file is laid out within the call, and the values are written after the earlier work of
  /// `exec`. Do not modify the Views until `Request::wait()` has returned. The file is then durable
  /// under its name.
  /// @param exec The instance whose earlier work must finish first. A host execution space is
  ///   fenced.
  /// @return The Request for the commit. It keeps the Views alive, and may outlive the writer.
  /// @throws sluice::Error The errors of commit(). `Request::wait()` throws those that occur during
  ///   the write.
  template <detail::ExecutionSpace Exec>
  Request commit_async(const Exec& exec) {
    const detail::Region region("sluice::ArrayWriter::commit_async");
    return spans_.commit_async(detail::stream_of(exec));
  }

  /// Drops the new file without a warning, and leaves any existing file as it was. After a commit,
  /// it does nothing.
  void discard() { spans_.discard(); }
};

namespace detail {

template <class View, class... Exec>
Receipt save_view(const std::string& file, const View& view, const Options& options,
                  const Exec&... exec) {
  ArrayWriter writer(file, options);
  const std::string label = view_in(view).label();
  writer.add(label.empty() ? "array" : label, view);
  return writer.commit(exec...);
}

}  // namespace detail

/// Fences all execution spaces, then writes a file that holds one array. The file appears
/// atomically, and is durable when the call returns.
/// @tparam View A `Kokkos::View`, `DualView`, `OffsetView`, `DynRankView` or Member, in any memory
///   space and layout.
/// @param file The path of the file. Its extension selects the format: `.h5` or `.hdf5`,
///   `.safetensors`, or `.npy`.
/// @param view The values. The array is named after the View's label, or "array" if the label is
///   empty.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of ArrayWriter's constructor and of `ArrayWriter::commit()`.
template <detail::ArrayContainer View>
Receipt save(const std::string& file, const View& view, const Options& options = {}) {
  return detail::save_view(file, view, options);
}

/// Like `save(file, view, options)`, but fences only the execution space instance `exec`.
/// @param exec The instance to fence.
/// @param file The path of the file. Its extension selects the format.
/// @param view The values. The array is named after the View's label.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Receipt save(const Exec& exec, const std::string& file, const View& view,
             const Options& options = {}) {
  return detail::save_view(file, view, options, exec);
}

}  // namespace sluice
