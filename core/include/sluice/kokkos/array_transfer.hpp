#pragma once

// Views to and from files of named arrays. `view(i, j, k)` is `array[i, j, k]`, whatever the
// layouts on either side.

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

/// The caller has fenced.
template <class View>
Receipt read_view(const View& view, const StoredArray& source, const Options& options) {
  const ToolsCopy copy(Direction::read, view_in(view), source.name());
  const Receipt receipt = read(Stream{}, destination_of(view), source, options);
  note_read_into(view, true);
  return receipt;
}

/// `place` is nothing, or an execution space instance.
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
  // Extents that are fixed at compile time are judged by the read.
  return Made(Kokkos::view_alloc(place..., Kokkos::WithoutInitializing, source.name()),
              extents[dynamic_axes]...);
}

template <class View>
using DynamicAxes = std::make_index_sequence<View::traits::dimension::rank_dynamic>;

}  // namespace detail

/// Fences everything first. The shape must be the stored one, and so must the type, unless
/// `source` is `converted()`.
template <detail::ArrayContainer View>
Receipt read(const View& destination, const StoredArray& source, const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence_all("sluice::read: kernels may still use the destination");
  return detail::read_view(destination, source, options);
}

/// Fences `exec` only.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Receipt read(const Exec& exec, const View& destination, const StoredArray& source,
             const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence(exec, "sluice::read: kernels may still use the destination");
  return detail::read_view(destination, source, options);
}

/// Starts after the earlier work of `exec`. The data is usable after `wait()`.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Request read_async(const Exec& exec, const View& destination, const StoredArray& source,
                   const Options& options = {}) {
  const detail::Region region("sluice::read_async");
  return detail::start_view_read(detail::Order::after_stream, exec, destination, source, options);
}

/// Ordered as `deep_copy(exec, ...)` is. A failure is thrown by `wait()`.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Request enqueue_read(const Exec& exec, const View& destination, const StoredArray& source,
                     const Options& options = {}) {
  const detail::Region region("sluice::enqueue_read");
  return detail::start_view_read(detail::Order::in_stream, exec, destination, source, options);
}

/// Allocates a View of the array's shape, with its name for a label, and reads it.
template <detail::KokkosView View>
[[nodiscard]] View load(const StoredArray& source, const Options& options = {}) {
  auto view = detail::view_to_hold<View>(source, detail::DynamicAxes<View>());
  read(view, source, options);
  return view;
}

/// The same on the device of `exec`, which alone is fenced.
template <detail::KokkosView View, detail::ExecutionSpace Exec>
[[nodiscard]] View load(const Exec& exec, const StoredArray& source, const Options& options = {}) {
  auto view = detail::view_to_hold<View>(source, detail::DynamicAxes<View>(), exec);
  read(exec, view, source, options);
  return view;
}

/// For a file that holds one array.
template <detail::KokkosView View>
[[nodiscard]] View load(const std::string& file, const Options& options = {}) {
  return load<View>(ArrayFile(file).only_array(), options);
}

/// Writes one file of arrays, which appears whole or not at all. The extension picks the format:
/// `.h5`, `.npy` or `.safetensors`. The commit takes the values, so no two names may have the same
/// View.
class ArrayWriter : public detail::ViewAdder<SpanWriter> {
 public:
  explicit ArrayWriter(const std::string& file, const Options& options = {})
      : ViewAdder(SpanWriter(file, options)) {}
  /// With <sluice/mpi.hpp>, for an `MPI_Comm`, which must outlast the calls. All ranks make it and
  /// commit it together, and all get the same outcome. Several ranks need HDF5.
  template <detail::Communicator Communicator>
  ArrayWriter(const std::string& file, Communicator communicator, const Options& options = {})
      : ViewAdder(SpanWriter(file, communicator, options)) {}

  /// Fences everything first. On return the file is durable under its name.
  Receipt commit() {
    const detail::Region region("sluice::ArrayWriter::commit");
    detail::fence_all("sluice::ArrayWriter::commit: kernels may still fill the arrays");
    return spans_.commit(Stream{});
  }

  /// Fences `exec` only.
  template <detail::ExecutionSpace Exec>
  Receipt commit(const Exec& exec) {
    const detail::Region region("sluice::ArrayWriter::commit");
    detail::fence(exec, "sluice::ArrayWriter::commit: kernels may still fill the arrays");
    return spans_.commit(Stream{});
  }

  /// Starts after the earlier work of `exec`. Leave the Views alone until `wait()`, which all ranks
  /// call together.
  template <detail::ExecutionSpace Exec>
  Request commit_async(const Exec& exec) {
    const detail::Region region("sluice::ArrayWriter::commit_async");
    return spans_.commit_async(detail::stream_of(exec));
  }

  /// Gives the file up on purpose. A writer that ends with neither call is reported.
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

/// Writes a file of one array, which is named by the View's label. Fences everything first.
template <detail::ArrayContainer View>
Receipt save(const std::string& file, const View& view, const Options& options = {}) {
  return detail::save_view(file, view, options);
}

/// Fences `exec` only.
template <detail::ExecutionSpace Exec, detail::ArrayContainer View>
Receipt save(const Exec& exec, const std::string& file, const View& view,
             const Options& options = {}) {
  return detail::save_view(file, view, options, exec);
}

}  // namespace sluice
