#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <sluice/array_file.hpp>

#include "base/box_tree.hpp"
#include "codecs/checksums.hpp"
#include "codecs/value_types.hpp"
#include "formats/chunk_grid.hpp"
#include "kernels/conversion.hpp"

// A format only says where the values are. It moves none of them, unless it has to decode them.
namespace sluice::detail {

/// A box of an array, and where the file stores it: in one range, or in chunks.
struct StoredBox {
  /// For a box that has checksums.
  [[nodiscard]] Blocks blocks(std::size_t element_bytes) const {
    return {box.extents, element_bytes, checksums->block_bytes};
  }
  [[nodiscard]] std::uint64_t chunk_count() const {
    return chunk_extents ? chunks_meeting({{}, box.extents}, *chunk_extents).count() : 0;
  }
  /// Whether no block of checksums would lie in two of its chunks.
  [[nodiscard]] bool has_whole_blocks(std::size_t element_bytes, std::size_t block_bytes) const;
  /// Where the sizes of its chunks' side indexes follow its checksums.
  [[nodiscard]] std::uint64_t side_index_list(std::size_t element_bytes) const {
    return checksums->range_of({0, blocks(element_bytes).count()}).end();
  }

  IndexBox box;
  /// For chunks, the address of their dataset or of the first one, and the bytes of the values.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// They are always those of the values. For chunks the sizes of the side indexes follow them.
  std::optional<ChecksumTable> checksums{};
  std::optional<Index> chunk_extents{};
  /// For chunks that are to be read.
  std::shared_ptr<const ChunkGrid> grid{};
  /// For chunks that a list has located, or that are being written and have their places.
  std::vector<StoredChunk> chunks{};
  /// Among the sources or the planned datasets of its array.
  unsigned source = 0;
  /// The rank that writes it.
  unsigned writer = 0;
};

/// An HDF5 dataset that holds boxes which a list has located.
struct BoxSource {
  /// Empty for the array's own file.
  std::string file;
  /// That of its chunks, which changes if another program moves one.
  Extent index;
  std::uint64_t index_checksum = 0;
};

/// For values that have no such place, and for checking all of an array. It is only ever called on
/// a caller's thread.
class Decoder {
 public:
  virtual ~Decoder() = default;
  /// Gives them row-major.
  virtual void read(const IndexBox& box, std::byte* packed) const = 0;
  /// Decodes all that is stored, and nothing that was never written.
  virtual void verify(const Progress& progress) const = 0;

  /// What it decodes in one go, in the file's order of axes.
  Index chunk = all_ones;
};

struct ArrayHeading {
  std::string name;
  ValueType type = ValueType::uint8;
  /// It counts values.
  std::vector<std::uint64_t> shape{};
  /// The first axis is the innermost in the file.
  bool is_by_columns = false;

  /// For an array that is to be written.
  bool is_compressed = false;

  bool operator==(const ArrayHeading&) const = default;
  [[nodiscard]] std::size_t element_bytes() const { return facts_of(type).element_bytes; }
  /// All of an array that can be read.
  [[nodiscard]] IndexBox box() const;
  /// The first of the `max_rank` axes on which it has more or less than one element.
  [[nodiscard]] unsigned outer_axis() const;
  /// Some of its elements, which lie back to back from `offset` on unless they are compressed. A
  /// rank that does not know yet how many rows the array has gives that axis the extent 0.
  [[nodiscard]] StoredBox stored_box(const IndexBox& some, std::uint64_t offset = 0) const;
};

struct ArrayDescription : ArrayHeading {
  ArrayDescription(std::shared_ptr<const OpenFile> file, std::string name);

  /// Returns its bytes. It is refused if no View could hold it, and throws if no file could.
  std::uint64_t set_values(ValueType stored_type, std::vector<std::uint64_t> stored_shape);
  /// `why` follows the array's name in a sentence.
  void refuse(const std::string& why, ErrorKind kind = ErrorKind::invalid_argument);
  /// The same for a member that is intact, but no array of numbers.
  void leave_out(const std::string& why);
  /// Only its decoder can give its values.
  [[nodiscard]] bool is_decoded() const { return boxes.empty() && decoder; }
  /// A packed variable can be read only by a caller who `converts` it.
  void require_readable(bool converts = false) const;
  [[nodiscard]] bool has_checksums() const;
  /// Once it has all of its boxes, if those may be many.
  void index_boxes();
  /// The numbers of those that have elements in common with `wanted`.
  [[nodiscard]] std::vector<std::size_t> boxes_meeting(const IndexBox& wanted) const;
  /// For messages.
  [[nodiscard]] std::string title() const;

  std::shared_ptr<const OpenFile> file;
  std::string type_name = "unknown";
  std::optional<Error> refusal;
  /// A load of a whole file goes on without it.
  bool is_left_out = false;
  bool is_big_endian = false;
  /// The offset from which its file's header counts those of the values.
  std::uint64_t data_start = 0;
  std::optional<kernels::Packing> packing;
  /// They hold every element once, unless there are none, or rank 0 has sent only some.
  std::vector<StoredBox> boxes;
  std::shared_ptr<const BoxTree> tree;
  /// For boxes that a list has located.
  std::vector<BoxSource> sources;
  /// If rank 0 has sent none of its boxes: describes it from the file, and keeps the result.
  std::function<const std::shared_ptr<const ArrayDescription>&()> complete;
  std::shared_ptr<const Decoder> decoder;
  /// Its format has one checksum for all of it, which is checked before the first read of its
  /// boxes.
  bool is_verified_by_decoder = false;
  /// The names of its first axes.
  std::vector<std::string> dimensions;
  /// Null if its format has none for arrays.
  std::function<Attributes()> read_attributes;
  /// Those that the decoder may read too.
  std::set<std::filesystem::path> other_files;
};

/// Each key is its array's own name.
class ArrayMap : public std::map<std::string_view, std::shared_ptr<const ArrayDescription>> {
 public:
  /// Throws past `max_arrays`, and for a name that is taken.
  void add(std::shared_ptr<const ArrayDescription> array);
  /// Null if there is none.
  [[nodiscard]] std::shared_ptr<const ArrayDescription> named(std::string_view name) const;
};

/// The arrays and attributes of a file. A format may read them only when they are asked for.
class FileContents {
 public:
  virtual ~FileContents() = default;

  [[nodiscard]] virtual const ArrayMap& arrays() const = 0;
  /// Null if there is none. An array may have more names than `arrays` lists.
  [[nodiscard]] virtual std::shared_ptr<const ArrayDescription> find(
      const std::string& name) const = 0;
  [[nodiscard]] virtual const Attributes& attributes() const = 0;
  /// Whether it is an HDF5 file of Sluice's that no other program has had open for writing.
  [[nodiscard]] virtual bool is_sealed() const { return false; }
  /// The array that the file's metadata says this missing one shared its memory with.
  [[nodiscard]] virtual std::optional<std::string> tied_to(const std::string& /*name*/) const {
    return std::nullopt;
  }
};
using Contents = std::shared_ptr<const FileContents>;

/// For a format whose header has been read whole.
[[nodiscard]] Contents contents_with(ArrayMap arrays, Attributes attributes = {});

/// Text from a file or a caller, in quotes, fit for a message on a terminal.
[[nodiscard]] std::string in_quotes(std::string_view text);
[[nodiscard]] bool is_number(const Attributes::Value& value);
/// A number in the shortest form that gives it back.
[[nodiscard]] std::string attribute_text(const Attributes::Value& value);
/// As in "(2, 3)".
[[nodiscard]] std::string shape_text(std::span<const std::uint64_t> shape);

}  // namespace sluice::detail
