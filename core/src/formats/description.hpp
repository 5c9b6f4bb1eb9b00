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
#include "formats/open_file.hpp"
#include "kernels/conversion.hpp"

// A format only says where the values are. It moves none of them, unless it has to decode them.
namespace sluice::detail {

/// A box of an array, and the range of the file that stores it.
struct StoredBox {
  IndexBox box;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::optional<ChecksumTable> checksums{};
};

/// For values that have no such place. It is only ever called on a caller's thread.
class Decoder {
 public:
  virtual ~Decoder() = default;
  /// Gives them row-major.
  virtual void read(const IndexBox& box, std::byte* packed) const = 0;
  /// Decodes all that is stored, and nothing that was never written.
  virtual void verify(const Progress& progress) const = 0;

  /// What it decodes in one go.
  Index chunk = all_ones;
};

struct ArrayHeading {
  std::string name;
  ValueType type = ValueType::uint8;
  /// It counts values.
  std::vector<std::uint64_t> shape{};
  /// The first axis is the innermost in the file.
  bool is_by_columns = false;

  bool operator==(const ArrayHeading&) const = default;
  [[nodiscard]] std::size_t element_bytes() const { return facts_of(type).element_bytes; }
  /// All of an array that can be read.
  [[nodiscard]] IndexBox box() const;
  /// Some of its elements, which lie back to back from `offset` on.
  [[nodiscard]] StoredBox stored_box(const IndexBox& some, std::uint64_t offset = 0) const {
    return {some, offset, some.count() * element_bytes()};
  }
};

struct ArrayDescription : ArrayHeading {
  ArrayDescription(std::shared_ptr<const OpenFile> file, std::string name);

  /// Returns its bytes. It is refused if no View could hold it, and throws if no file could.
  std::uint64_t set_values(ValueType stored_type, std::vector<std::uint64_t> stored_shape);
  /// `why` follows the array's name in a sentence.
  void refuse(const std::string& why, ErrorKind kind = ErrorKind::invalid_argument);
  /// A packed variable can be read only by a caller who `converts` it.
  void require_readable(bool converts = false) const;
  /// For messages.
  [[nodiscard]] std::string title() const;

  std::shared_ptr<const OpenFile> file;
  std::string type_name = "unknown";
  std::optional<Error> refusal;
  bool is_big_endian = false;
  std::optional<kernels::Packing> packing;
  /// They hold every element once, unless there is a decoder.
  std::vector<StoredBox> boxes;
  std::shared_ptr<const Decoder> decoder;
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
/// A number in the shortest form that gives it back.
[[nodiscard]] std::string attribute_text(const Attributes::Value& value);
/// As in "(2, 3)".
[[nodiscard]] std::string shape_text(std::span<const std::uint64_t> shape);

}  // namespace sluice::detail
