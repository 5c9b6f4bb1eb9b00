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

/// Of one file, or of one sharded model.
inline constexpr std::size_t max_arrays = std::size_t{1} << 20;
/// Of a `.npy` or safetensors file, and of a model's index.
inline constexpr std::size_t max_header_bytes = 100'000'000;
/// Of the name of an array or an attribute in a new HDF5 file. HDF5 has no checksum for longer
/// ones.
inline constexpr std::size_t max_name_bytes = 4000;

struct OpenOptions {
  /// False skips every checksum, for a file that another program has changed in place.
  bool check = true;
  /// Gives the numbers of a netCDF variable as they are stored. Otherwise a packed one can
  /// only be read `converted()`.
  bool raw = false;
  /// Lets a virtual dataset or a link take values from files outside its own file's folder.
  bool outside_sources = false;
};

namespace detail {
struct ArrayDescription;
class FileContents;
struct OpenArrays;
}  // namespace detail

/// One array of an `ArrayFile`, or a box in it. It keeps its file open.
class StoredArray {
 public:
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::vector<std::uint64_t>& shape() const;
  /// Throws if the array is one that Sluice cannot read.
  [[nodiscard]] ValueType type() const;
  /// Of all of its `shape()`, as it is stored. Throws as `type()` does.
  [[nodiscard]] std::uint64_t bytes() const;
  /// Also of such an array.
  [[nodiscard]] const std::string& type_name() const;
  [[nodiscard]] std::optional<std::string> why_unreadable() const;
  /// Whether a read checks its bytes.
  [[nodiscard]] bool is_checksummed() const;
  /// For a packed netCDF variable: the type that its values are meant to have once `converted()`.
  [[nodiscard]] std::optional<ValueType> unpacked_type() const;

  /// The name of each axis, as netCDF has it. That of an axis without one is empty.
  [[nodiscard]] std::vector<std::string> dimensions() const;
  /// The array's own, which only HDF5 has. Each call reads them.
  [[nodiscard]] Attributes attributes() const;
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return attributes().get<Wanted>(name);
  }

  /// The box that starts at this index of the array, and has the extents of what it is read into.
  [[nodiscard]] StoredArray at(Indices start) const;
  /// The values that have this index on this axis, as an array without that axis.
  [[nodiscard]] StoredArray index(std::size_t axis, std::uint64_t index) const;
  /// Lets a read convert the values to the type of what they are read into, and unpack a netCDF
  /// variable. A float is rounded to nearest. A value that does not fit is `invalid_argument`.
  [[nodiscard]] StoredArray converted() const;
  /// For an array that another program has changed in place, which its checksums take for damage.
  [[nodiscard]] StoredArray unchecked() const;

  // For Sluice's own use.
  explicit StoredArray(std::shared_ptr<const detail::ArrayDescription> description)
      : description_(std::move(description)) {}
  [[nodiscard]] const std::shared_ptr<const detail::ArrayDescription>& description() const;
  [[nodiscard]] const std::optional<Indices>& start() const { return start_; }
  /// By the axes of the whole array.
  [[nodiscard]] const auto& fixed_axes() const { return fixed_axes_; }
  [[nodiscard]] bool is_converted() const { return is_converted_; }

 private:
  std::shared_ptr<const detail::ArrayDescription> description_;
  std::optional<Indices> start_;
  std::map<std::size_t, std::uint64_t> fixed_axes_;
  std::vector<std::uint64_t> free_shape_;
  bool is_checked_ = true;
  bool is_converted_ = false;
};

/// An HDF5, `.npy`, `.npz` or safetensors file, or a sharded model by its index or its folder. The
/// content picks the format. Copies share it.
class ArrayFile {
 public:
  /// First waits for this process's saves of the file that are still in the background.
  explicit ArrayFile(const std::string& name, const OpenOptions& options = {});

  /// In the order of their names. That of a `.npy` file has the file's name, less its extension.
  [[nodiscard]] std::vector<StoredArray> arrays() const;
  [[nodiscard]] bool contains(const std::string& name) const;
  [[nodiscard]] StoredArray operator[](const std::string& name) const;
  /// Throws unless there is just one.
  [[nodiscard]] StoredArray only_array() const;

  [[nodiscard]] const Attributes& attributes() const;
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return attributes().get<Wanted>(name);
  }

  /// For Sluice's own use.
  ArrayFile(std::shared_ptr<const detail::FileContents> contents, const std::string& name);

 private:
  std::shared_ptr<const detail::OpenArrays> open_;
};

// Reads without Kokkos. The destination needs the stored shape, and the stored type unless `source`
// is `converted()`. A damaged block is `wrong_bytes`.

/// Waits for all earlier work on the destination's device, then reads.
Receipt read(const ArraySpan& destination, const StoredArray& source, const Options& options = {});
/// Waits for the earlier work of `after` only, then reads.
Receipt read(Stream after, const ArraySpan& destination, const StoredArray& source,
             const Options& options = {});
/// Returns at once. The read starts when the earlier work of `after` has ended.
Request read_async(Stream after, const ArraySpan& destination, const StoredArray& source,
                   const Options& options = {});
/// Returns at once. The read runs after the earlier work of `stream` and before its later work.
Request enqueue_read(Stream stream, const ArraySpan& destination, const StoredArray& source,
                     const Options& options = {});

struct ArrayPart {
  ArraySpan destination;
  StoredArray source;
};

/// Reads arrays of any files as one request, which is far quicker for small ones. The destinations
/// must not overlap. Waits for the earlier work of `after` only.
Receipt read_arrays(Stream after, std::span<const ArrayPart> parts, const Options& options = {});
/// Returns at once, and does not need the list any more.
Request read_arrays_async(Stream after, std::span<const ArrayPart> parts,
                          const Options& options = {});

namespace detail {

/// Those of a View that holds all of `source`, or all from its start on. Throws unless it has this
/// type and this rank.
[[nodiscard]] std::vector<std::uint64_t> extents_to_hold(const StoredArray& source, ValueType type,
                                                         unsigned rank);

}  // namespace detail
}  // namespace sluice
