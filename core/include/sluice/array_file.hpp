#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <sluice/attributes.hpp>
#include <sluice/transfer.hpp>
#include <sluice/value_type.hpp>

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
  /// Gives the numbers of a netCDF variable as they are stored. Otherwise a packed one is refused.
  bool raw = false;
  /// Lets a virtual dataset take values from files outside its own file's folder.
  bool outside_sources = false;
};

/// An index, or a shape. It is written as a list of integers of any types: `{x0, y0, 0}`.
class Indices : public std::vector<std::uint64_t> {
 public:
  Indices(std::vector<std::uint64_t> values) : vector(std::move(values)) {}
  template <class... Integers, class = std::enable_if_t<(std::is_integral_v<Integers> && ...)>>
  Indices(Integers... values) {
    (push_back(static_cast<std::uint64_t>(values)), ...);
  }
};

namespace detail {
struct ArrayDescription;
struct OpenArrays;
}  // namespace detail

/// One array of an `ArrayFile`, or a box in it. It keeps its file open.
class StoredArray {
 public:
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::vector<std::uint64_t>& shape() const;
  /// Throws if the array is one that Sluice cannot read.
  [[nodiscard]] ValueType type() const;
  /// Also of such an array.
  [[nodiscard]] const std::string& type_name() const;
  [[nodiscard]] std::optional<std::string> why_unreadable() const;
  /// Whether a read checks its bytes.
  [[nodiscard]] bool is_checksummed() const;

  /// The box that starts at this index of the array, and has the extents of what it is read into.
  [[nodiscard]] StoredArray at(Indices start) const;
  /// For an array that another program has changed in place, which its checksums take for damage.
  [[nodiscard]] StoredArray unchecked() const;

  // For Sluice's own use.
  explicit StoredArray(std::shared_ptr<const detail::ArrayDescription> description)
      : description_(std::move(description)) {}
  [[nodiscard]] const auto& description() const { return description_; }
  [[nodiscard]] const std::optional<Indices>& start() const { return start_; }

 private:
  std::shared_ptr<const detail::ArrayDescription> description_;
  std::optional<Indices> start_;
  bool is_checked_ = true;
};

/// An HDF5, `.npy` or safetensors file, or a sharded model by its index or its folder. The content
/// picks the format. Copies share it.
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

 private:
  std::shared_ptr<const detail::OpenArrays> open_;
};

// What the View API stands on.
namespace detail {

/// A View of any layout. Its `shape` is in the order of its indices.
struct TypedSpan {
  ValueType type;
  ConstSpan values;
  Shape shape;
};

/// A View, and what is to be read into it.
struct ArrayPart {
  TypedSpan memory;
  StoredArray source;
};

/// Those of a View that holds all of `source`, or all from its start on. Throws unless it has this
/// type and this rank.
[[nodiscard]] std::vector<std::uint64_t> extents_to_hold(const StoredArray& source, ValueType type,
                                                         unsigned rank);
/// The caller has fenced.
Receipt read_array(const TypedSpan& memory, const StoredArray& source, const Options& options);
/// All parts are one request. Their Views must not overlap.
Request start_array_reads(Order order, Stream stream, std::span<const ArrayPart> parts,
                          const Options& options);
inline Request start_array_read(Order order, Stream stream, const TypedSpan& memory,
                                const StoredArray& source, const Options& options) {
  const ArrayPart part{memory, source};
  return start_array_reads(order, stream, {&part, 1}, options);
}

}  // namespace detail
}  // namespace sluice
