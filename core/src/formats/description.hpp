#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <sluice/array_file.hpp>

#include "base/box_tree.hpp"
#include "codecs/checksums.hpp"
#include "codecs/value_types.hpp"
#include "formats/chunk_grid.hpp"
#include "kernels/conversion.hpp"

// The description of a file's arrays. A format only says where the values are. It moves no values,
// unless it has to decode them.
namespace sluice::detail {

/// A box of an array, and where the file stores it: in one range, or in chunks.
struct StoredBox {
  /// Requires `checksums`.
  [[nodiscard]] Blocks blocks(std::size_t element_bytes) const {
    return {box.extents, element_bytes, checksums->block_bytes};
  }
  [[nodiscard]] std::uint64_t chunk_count() const {
    return chunk_extents ? chunks_intersecting({{}, box.extents}, *chunk_extents).count() : 0;
  }
  /// Whether no checksum block would straddle two chunks.
  [[nodiscard]] bool has_whole_blocks(std::size_t element_bytes, std::size_t block_bytes) const;
  /// The file offset of the sizes of the chunks' side indexes, which follow the box's checksums.
  [[nodiscard]] std::uint64_t side_index_list(std::size_t element_bytes) const {
    return checksums->range_of({0, blocks(element_bytes).count()}).end();
  }

  IndexBox box;
  /// The file range of the values. For a chunked box, `offset` is the address of the dataset or of
  /// the first chunk, and `size` is the uncompressed size.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// The checksums always cover the uncompressed values.
  std::optional<ChecksumTable> checksums{};
  std::optional<Index> chunk_extents{};
  /// Locates and decodes the chunks for a read.
  std::shared_ptr<const ChunkGrid> grid{};
  /// The chunks' locations, if they come from a box list or a write has assigned them.
  std::vector<StoredChunk> chunks{};
  /// An index into the array's `sources` or planned `datasets`.
  unsigned source = 0;
  /// The rank that writes the box.
  unsigned writer = 0;
};

/// An HDF5 dataset that holds some of the boxes in a box list.
struct BoxSource {
  /// Empty for the array's own file.
  std::string file;
  /// The file range of the dataset's chunk index. Its checksum changes if another program moves a
  /// chunk.
  Extent index;
  std::uint64_t index_checksum = 0;
};

/// Reads values that no `StoredBox` can describe, and verifies whole arrays. It is called only on a
/// caller's thread.
class Decoder {
 public:
  virtual ~Decoder() = default;
  /// Writes the values of `box` to `packed` in row-major order.
  virtual void read(const IndexBox& box, std::byte* packed) const = 0;
  /// Decodes everything that is stored. Regions that were never written are skipped.
  virtual void verify(const Progress& progress) const = 0;

  /// The extents of the unit that is decoded at once, in the file's axis order.
  Index chunk = all_ones;
};

/// An array's name, type and shape, without the location of its values.
struct ArraySpec {
  std::string name;
  ValueType type = ValueType::uint8;
  /// In values, so a pair of 4-bit values counts as two.
  std::vector<std::uint64_t> shape{};
  /// Whether the file is column-major: the first axis varies fastest.
  bool is_column_major = false;

  /// Whether a write is to compress the array.
  bool is_compressed = false;

  bool operator==(const ArraySpec&) const = default;
  [[nodiscard]] std::size_t element_bytes() const { return type_info_of(type).element_bytes; }
  /// The box of all elements. The array must be readable.
  [[nodiscard]] IndexBox box() const;
  /// The first of the `max_rank` axes whose extent is not 1.
  [[nodiscard]] unsigned outer_axis() const;
  /// Describes how the box `some` is stored: contiguously from `offset`, or in chunks if the array
  /// is compressed. A rank that does not yet know the array's number of rows sets that extent to 0.
  [[nodiscard]] StoredBox stored_box(const IndexBox& some, std::uint64_t offset = 0) const;
};

struct ArrayDescription : ArraySpec {
  ArrayDescription(std::shared_ptr<const OpenFile> file, std::string name);

  /// Sets the type and shape, and returns the size in bytes. Marks the array as unreadable if no
  /// View could hold it, and throws if no file could.
  std::uint64_t set_values(ValueType stored_type, std::vector<std::uint64_t> stored_shape);
  /// Marks the array as unreadable. The message is the array's title followed by `why`.
  void refuse(const std::string& why, ErrorKind kind = ErrorKind::invalid_argument);
  /// Like `refuse`, for a member that is intact but is not an array of numbers. Sets `is_left_out`.
  void leave_out(const std::string& why);
  /// Whether only the `decoder` can read the values.
  [[nodiscard]] bool is_decoded() const { return boxes.empty() && decoder; }
  /// Throws if the array is unreadable. A packed netCDF variable is readable only if the caller
  /// `converts` it.
  void require_readable(bool converts = false) const;
  [[nodiscard]] bool has_checksums() const;
  /// Builds the tree for `boxes_intersecting`. Call it after all boxes are added, if there may be
  /// several.
  void index_boxes();
  /// The indices of the boxes that intersect `wanted`.
  [[nodiscard]] std::vector<std::size_t> boxes_intersecting(const IndexBox& wanted) const;
  /// The array's name and file, for messages.
  [[nodiscard]] std::string title() const;

  std::shared_ptr<const OpenFile> file;
  std::string type_name = "unknown";
  std::optional<Error> refusal;
  /// Whether a load of the whole file skips this array.
  bool is_left_out = false;
  bool is_big_endian = false;
  /// The file offset that the header's data offsets are relative to.
  std::uint64_t data_start = 0;
  std::optional<kernels::Packing> packing;
  /// The boxes cover every element exactly once, unless there are no boxes or rank 0 has sent only
  /// some.
  std::vector<StoredBox> boxes;
  std::shared_ptr<const BoxTree> tree;
  /// The datasets that hold the boxes, if these come from a box list.
  std::vector<BoxSource> sources;
  /// Set if rank 0 has sent none of the array's boxes. Reads the full description from the file,
  /// and caches it.
  std::function<const std::shared_ptr<const ArrayDescription>&()> complete;
  std::shared_ptr<const Decoder> decoder;
  /// Whether the format has one checksum for the whole array. The decoder verifies it before the
  /// first read of the array's boxes.
  bool is_verified_by_decoder = false;
  /// The names of the leading axes.
  std::vector<std::string> dimensions;
  /// Null if the format has no attributes on arrays.
  std::function<Attributes()> read_attributes;
  /// Other files that the decoder may read.
  std::set<std::filesystem::path> other_files;
};

/// Arrays by name. Each key points into its array's own `name`.
class ArrayMap : public std::map<std::string_view, std::shared_ptr<const ArrayDescription>> {
 public:
  /// Throws if there would be more than `max_arrays`, or if the name is taken.
  void add(std::shared_ptr<const ArrayDescription> array);
  /// Null if no array has this name.
  [[nodiscard]] std::shared_ptr<const ArrayDescription> named(std::string_view name) const;
};

/// The arrays and attributes of a file. A format may read them only when they are asked for.
class FileContents {
 public:
  virtual ~FileContents() = default;

  [[nodiscard]] virtual const ArrayMap& arrays() const = 0;
  /// Null if no array has this name. An array may have more names than `arrays` lists.
  [[nodiscard]] virtual std::shared_ptr<const ArrayDescription> find(
      const std::string& name) const = 0;
  [[nodiscard]] virtual const Attributes& attributes() const = 0;
  /// Whether Sluice wrote this HDF5 file and no other program has opened it for writing since. See
  /// hdf5/seal.hpp.
  [[nodiscard]] virtual bool is_sealed() const { return false; }
  /// For a name that the file lacks, the stored array that the metadata ties the name to (shared
  /// weights).
  [[nodiscard]] virtual std::optional<std::string> tied_to(const std::string& /*name*/) const {
    return std::nullopt;
  }
};
using Contents = std::shared_ptr<const FileContents>;

/// The contents of a file whose header has been parsed completely.
[[nodiscard]] Contents contents_with(ArrayMap arrays, Attributes attributes = {});

/// Quotes, escapes and truncates text from a file or a caller, so that it is safe to print on a
/// terminal.
[[nodiscard]] std::string in_quotes(std::string_view text);
/// Lists the first few names in a map, for a message about a name that is not there.
template <class Map>
[[nodiscard]] std::string quoted_keys(const Map& map) {
  constexpr std::size_t max_named = 8;
  std::string text;
  std::size_t named = 0;
  for (const auto& entry : map) {
    if (named++ == max_named) return fmt::format("{} and {} more", text, map.size() - max_named);
    text += (named > 1 ? ", " : "") + in_quotes(entry.first);
  }
  return named > 0 ? text : "none";
}
[[nodiscard]] bool is_number(const Attributes::Value& value);
/// Formats an attribute's value. A number gets the shortest form that round-trips.
[[nodiscard]] std::string attribute_text(const Attributes::Value& value);
/// Formats a shape, as in "(2, 3)".
[[nodiscard]] std::string shape_text(std::span<const std::uint64_t> shape);

}  // namespace sluice::detail
