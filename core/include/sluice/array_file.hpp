#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <sluice/array_span.hpp>
#include <sluice/attributes.hpp>
#include <sluice/transfer.hpp>

namespace sluice {

/// The largest number of arrays in one file, or in one sharded model.
inline constexpr std::size_t max_arrays = std::size_t{1} << 20;
/// The largest size in bytes of the header of a `.npy` or safetensors file, and of a model's index.
inline constexpr std::size_t max_header_bytes = 100'000'000;
/// The largest length in bytes of the name of an array or an attribute in a new HDF5 file. HDF5 has
/// no checksum for longer names.
inline constexpr std::size_t max_name_bytes = 4000;

/// Options for opening an ArrayFile.
struct OpenOptions {
  /// Whether to verify checksums. Set it to false for a file that another program has modified in
  /// place.
  bool check = true;
  /// Whether to return the numbers of a netCDF variable exactly as they are stored. If false, a
  /// packed variable can be read only through `StoredArray::converted()`.
  bool raw = false;
  /// Whether an HDF5 virtual dataset or link may take its values from a file outside the folder of
  /// the file that holds it.
  bool outside_sources = false;
};

namespace detail {
struct ArrayDescription;
class FileContents;
struct OpenArrays;
}  // namespace detail

/// A handle to one array in an ArrayFile, or to a box (a rectangular part) of that array.
///
/// Pass it to `read` or `load` to get the values. Element `(i, j, k)` of the destination is element
/// `[i, j, k]` of the array, whatever the layouts of the two. A StoredArray keeps its file open, so
/// it may outlive the ArrayFile. at(), index(), converted() and unchecked() read nothing and return
/// a new handle.
///
/// A read can throw an Error of the kinds listed under Storage, and of these:
/// - `invalid_argument`: the destination has another rank, shape or element type than the array, a
///   box does not fit in the array, or a converted value does not fit the destination's type.
/// - `wrong_bytes`: the file is damaged or truncated. A read verifies the checksum of every block
///   that it touches.
/// - `replaced`: the file has been modified or replaced since it was opened.
///
/// After a failed read, the contents of the destination are unspecified.
class StoredArray {
 public:
  /// Returns the name of the array. For the file `u.npy`, the name is "u".
  [[nodiscard]] const std::string& name() const;
  /// Returns the extent of each axis, without the axes that index() has fixed. at() does not change
  /// the shape.
  [[nodiscard]] const std::vector<std::uint64_t>& shape() const;
  /// Returns the stored element type.
  /// @throws sluice::Error If Sluice cannot read the array, with the message of why_unreadable().
  [[nodiscard]] ValueType type() const;
  /// Returns the uncompressed size in bytes of an array of this shape() and type().
  /// @throws sluice::Error If Sluice cannot read the array, with the message of why_unreadable().
  [[nodiscard]] std::uint64_t bytes() const;
  /// Returns the name of the stored element type, even if Sluice cannot read the array.
  [[nodiscard]] const std::string& type_name() const;
  /// Returns why Sluice cannot read the array, or `std::nullopt` if it can. For example, Sluice
  /// does not read arrays of strings or records.
  [[nodiscard]] std::optional<std::string> why_unreadable() const;
  /// Returns whether a read through this handle verifies checksums.
  [[nodiscard]] bool is_checksummed() const;
  /// For a packed netCDF variable, returns the type of its unpacked values: `float32` or `float64`.
  /// Returns `std::nullopt` for any other array.
  [[nodiscard]] std::optional<ValueType> unpacked_type() const;

  /// Returns the netCDF dimension name of each axis of shape(). An axis with no name has an empty
  /// string.
  [[nodiscard]] std::vector<std::string> dimensions() const;
  /// Returns the attributes of the array. Only HDF5 files have them. Each call reads them from the
  /// file.
  [[nodiscard]] Attributes attributes() const;

  /// Returns one attribute of the array. It is short for `attributes().get<Wanted>(name)`.
  /// @tparam Wanted `std::string`, an arithmetic type, or a `std::vector` of an arithmetic type.
  /// @param name The name of the attribute.
  /// @throws sluice::Error `invalid_argument` if there is no such attribute, or `Wanted` cannot
  ///   hold its value.
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return attributes().get<Wanted>(name);
  }

  /// Selects a box of the array. The box has the extents of the destination that it is read into.
  /// With `load`, it extends to the end of the array.
  ///
  /// The read checks that the box fits. A second at() replaces the first.
  /// @param start The index of the box's first element, with one number per axis of shape().
  /// @return A handle to the box.
  [[nodiscard]] StoredArray at(Indices start) const;

  /// Fixes the index on one axis, and drops that axis. `index(0, 7)` is NumPy's `array[7]`. Call it
  /// before at().
  /// @param axis An axis of shape().
  /// @param index The index on that axis.
  /// @return A handle to the slice.
  /// @throws sluice::Error `invalid_argument` if `axis` or `index` is out of range, at() has set a
  ///   nonzero start on the axis, or the axis is the last one of an array of 4-bit floats.
  [[nodiscard]] StoredArray index(std::size_t axis, std::uint64_t index) const;

  /// Returns a handle through which a read converts the values to the destination's element type,
  /// and unpacks a packed netCDF variable.
  ///
  /// Floats are rounded to nearest, with ties to even. The read throws `invalid_argument` for a
  /// value that does not fit, for a conversion from complex to real, and for a conversion to or
  /// from 4-bit floats.
  [[nodiscard]] StoredArray converted() const;
  /// Returns a handle through which a read does not verify checksums. Use it for an array that
  /// another program has modified in place, which would otherwise count as damaged.
  [[nodiscard]] StoredArray unchecked() const;

  /// @private For Sluice's own use.
  explicit StoredArray(std::shared_ptr<const detail::ArrayDescription> description)
      : description_(std::move(description)) {}
  /// @private For Sluice's own use.
  [[nodiscard]] const std::shared_ptr<const detail::ArrayDescription>& description() const;
  /// @private The start that `at` has set.
  [[nodiscard]] const std::optional<Indices>& start() const { return start_; }
  /// @private The indices that `index` has fixed, keyed by the axes of the whole array.
  [[nodiscard]] const auto& fixed_axes() const { return fixed_axes_; }
  /// @private For Sluice's own use.
  [[nodiscard]] bool is_converted() const { return is_converted_; }

 private:
  std::shared_ptr<const detail::ArrayDescription> description_;
  std::optional<Indices> start_;
  std::map<std::size_t, std::uint64_t> fixed_axes_;
  std::vector<std::uint64_t> free_shape_;
  bool is_checked_ = true;
  bool is_converted_ = false;
};

/// A file of named arrays that is open for reading: HDF5 (including netCDF-4), `.npy`, `.npz`,
/// safetensors, or a model that is sharded over several safetensors files.
///
/// Copies of an ArrayFile share the open file. Sluice calls libhdf5 only on the thread that calls
/// Sluice, and on one thread at a time. libhdf5 is not thread-safe, so the program must not call it
/// on another thread meanwhile.
///
/// For an HDF5 file that another program wrote, Sluice reads descriptions and attributes on demand.
/// Any member function can therefore throw the errors of the constructor.
class ArrayFile {
 public:
  /// Opens a file, and detects the format from its content. The call first waits for any background
  /// save of that file by this process.
  /// @param name The path of the file, or of a sharded model's index or folder.
  /// @param options How to interpret the file.
  /// @throws sluice::Error `io` if the file cannot be opened, or is an HDF5 file that some program
  ///   has open for writing.
  /// @throws sluice::Error `wrong_bytes` if the file is damaged, truncated, empty or in another
  ///   format.
  /// @throws sluice::Error `unavailable` for an HDF5 file if Sluice was built without libhdf5.
  explicit ArrayFile(const std::string& name, const OpenOptions& options = {});

  /// Returns all arrays, sorted by name. The list includes arrays that Sluice cannot read.
  [[nodiscard]] std::vector<StoredArray> arrays() const;
  /// Returns whether the file has an array called `name`.
  /// @param name The name of the array, as `operator[]` takes it.
  [[nodiscard]] bool contains(const std::string& name) const;

  /// Returns the array that has a given name.
  /// @param name The name of the array. In HDF5, slashes separate groups. For the file `u.npy`, the
  ///   name is "u".
  /// @throws sluice::Error `invalid_argument` if the file has no such array.
  [[nodiscard]] StoredArray operator[](const std::string& name) const;
  /// Returns the file's only array.
  /// @throws sluice::Error `invalid_argument` unless the file has exactly one array.
  [[nodiscard]] StoredArray only_array() const;

  /// Returns the attributes of the file: those of the root group in HDF5, or the metadata in
  /// safetensors. The reference is valid while this ArrayFile or a copy of it lives.
  [[nodiscard]] const Attributes& attributes() const;

  /// Returns one attribute of the file. It is short for `attributes().get<Wanted>(name)`.
  /// @tparam Wanted `std::string`, an arithmetic type, or a `std::vector` of an arithmetic type.
  /// @param name The name of the attribute.
  /// @throws sluice::Error `invalid_argument` if there is no such attribute, or `Wanted` cannot
  ///   hold its value.
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return attributes().get<Wanted>(name);
  }

  /// @private For Sluice's own use.
  ArrayFile(std::shared_ptr<const detail::FileContents> contents, const std::string& name);

 private:
  std::shared_ptr<const detail::OpenArrays> open_;
};

/// Waits for all earlier work on the destination's device, then reads a stored array. The host and
/// any kernel can use the data when the call returns.
/// @param destination The memory to fill. Its shape and element type must match `source`.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
Receipt read(const ArraySpan& destination, const StoredArray& source, const Options& options = {});

/// Waits for the earlier work of one stream, then reads a stored array. The host and any kernel can
/// use the data when the call returns.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The memory to fill. Its shape and element type must match `source`.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
Receipt read(Stream after, const ArraySpan& destination, const StoredArray& source,
             const Options& options = {});

/// Starts reading a stored array in the background.
///
/// The read begins when the earlier work of `after` has finished. Keep the memory alive, and do not
/// use it, until `Request::wait()` has returned. The call returns at once, unless the calling
/// thread must decode the array. That is the case for a deflated `.npz` member, and for some HDF5
/// datasets of other programs, such as those that need a filter plugin.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The memory to fill. Its shape and element type must match `source`.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
///   `Request::wait()` throws those that occur during the transfer.
Request read_async(Stream after, const ArraySpan& destination, const StoredArray& source,
                   const Options& options = {});

/// Enqueues the read of a stored array in a stream, after the stream's earlier work and before its
/// later work.
///
/// Failures and paths are handled as by `enqueue_read` for a Storage. The call blocks in the same
/// cases as that function and as `read_async`. It also blocks if the CPU has to decode or rearrange
/// values that are bound for GPU memory.
/// @param stream The stream in which the read is ordered.
/// @param destination The memory to fill. Its shape and element type must match `source`.
/// @param source The array, or the box of an array, to read.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
///   `Request::wait()` throws those that occur during the transfer.
Request enqueue_read(Stream stream, const ArraySpan& destination, const StoredArray& source,
                     const Options& options = {});

/// One array and its destination, for read_arrays().
struct ArrayPart {
  /// The memory to fill. Its shape and element type must match `source`.
  ArraySpan destination;
  /// The array, or the box of an array, to read.
  StoredArray source;
};

/// Waits for the earlier work of one stream, then reads many arrays as one request. For small
/// arrays, this is much faster than one call per array. The data is usable when the call returns.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param parts The arrays, which may be in different files, and their destinations. Strided
///   destinations may interleave, but must not overlap.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
Receipt read_arrays(Stream after, std::span<const ArrayPart> parts, const Options& options = {});

/// Starts read_arrays() in the background. It is ordered, and may block, as `read_async` for one
/// stored array does.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param parts The arrays and their destinations. The list need not outlive the call, but the
///   memory must stay alive until the request has ended.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error The errors of an array read, which are listed under StoredArray.
///   `Request::wait()` throws those that occur during the transfer.
Request read_arrays_async(Stream after, std::span<const ArrayPart> parts,
                          const Options& options = {});

namespace detail {

/// Returns the extents of a View that holds `source`, from its start (see `at`) to its end. Throws
/// unless `source` can be read into a View of this type and rank.
[[nodiscard]] std::vector<std::uint64_t> extents_to_hold(const StoredArray& source, ValueType type,
                                                         unsigned rank);

}  // namespace detail
}  // namespace sluice
