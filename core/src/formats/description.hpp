#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <sluice/array_file.hpp>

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

  IndexBox box;
  /// For chunks, the address of their dataset and the bytes of the values.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// They are always those of the values. For chunks the sizes of the side indexes follow them.
  std::optional<ChecksumTable> checksums{};
  std::optional<Index> chunk_extents{};
  /// For chunks that are to be read.
  std::shared_ptr<const ChunkGrid> grid{};
  /// For chunks that are being written, once they have their places.
  std::vector<StoredChunk> chunks{};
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
  /// Some of its elements, which lie back to back from `offset` on unless they are compressed.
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
  /// For messages.
  [[nodiscard]] std::string title() const;

  std::shared_ptr<const OpenFile> file;
  std::string type_name = "unknown";
  std::optional<Error> refusal;
  /// A load of a whole file goes on without it.
  bool is_left_out = false;
  bool is_big_endian = false;
  std::optional<kernels::Packing> packing;
  /// They hold every element once, unless there are none.
  std::vector<StoredBox> boxes;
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

/// An array that is to be written.
struct PlannedArray : ArrayHeading {
  [[nodiscard]] bool has_chunks() const {
    return std::ranges::any_of(boxes,
                               [](const StoredBox& one) { return one.chunk_extents.has_value(); });
  }

  /// One for each rank, which may be empty. A format fills their places in.
  std::vector<StoredBox> boxes{};
};

/// All of a new file but its values and their checksums.
struct FileFrame {
  std::uint64_t size = 0;
  /// By offset. What neither they nor the arrays cover is zeros.
  std::map<std::uint64_t, std::string> metadata{};
};

/// Text from a file or a caller, in quotes, fit for a message on a terminal.
[[nodiscard]] std::string in_quotes(std::string_view text);
[[nodiscard]] bool is_number(const Attributes::Value& value);
/// A number in the shortest form that gives it back.
[[nodiscard]] std::string attribute_text(const Attributes::Value& value);
/// As in "(2, 3)".
[[nodiscard]] std::string shape_text(std::span<const std::uint64_t> shape);

}  // namespace sluice::detail
