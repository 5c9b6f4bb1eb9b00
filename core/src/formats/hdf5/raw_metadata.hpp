#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/open_file.hpp"

// The few structures of the HDF5 file format that Sluice parses by itself. The global heap, which
// holds texts and the mappings of virtual datasets, has no checksum, and libhdf5 hangs or crashes
// on damage in it. Nothing here calls libhdf5.
namespace sluice::detail::hdf5 {

/// Bob Jenkins's lookup3, the checksum of HDF5's metadata.
[[nodiscard]] std::uint32_t lookup3(std::string_view bytes);

[[nodiscard]] bool ends_with_its_checksum(std::string_view bytes);

/// By default that of a file which Sluice writes.
struct Addressing {
  /// Where the superblock lies in the file. All addresses count from there.
  std::uint64_t base = 0;
  std::size_t address_bytes = 8;
  std::size_t length_bytes = 8;
};

/// The start of a superblock.
struct Superblock : Addressing {
  /// Throws unless the file has HDF5's signature.
  explicit Superblock(const OpenFile& file);

  /// Where the HDF5 data ends, and the root group's address. Only for version 3, which Sluice
  /// writes, and if it is intact.
  std::optional<std::uint64_t> end;
  std::optional<std::uint64_t> root;
  /// libhdf5 sets this in version 3 while it has the file open for writing.
  bool is_marked_open = false;
};

/// Throws unless the header of an object is intact. libhdf5 1.10 finds such damage too, but leaks
/// memory over it. For a virtual dataset it returns the heap ID of the mappings.
std::string check_header(const OpenFile& file, const Superblock& superblock, std::uint64_t address);

class GlobalHeap {
 public:
  GlobalHeap(const OpenFile& file, const Superblock& superblock)
      : file_(file), superblock_(superblock) {}

  /// How many bytes stand for one variable-length text in an attribute.
  [[nodiscard]] std::size_t reference_bytes() const { return 8 + superblock_.address_bytes; }
  /// The text that such bytes refer to.
  [[nodiscard]] std::string text(std::string_view reference);
  /// Throws if the mappings of a virtual dataset do not match their checksum.
  void require_intact_mappings(std::string_view id);

 private:
  /// `id` is the address of a collection and an index in it.
  [[nodiscard]] std::string object(std::string_view id);
  void list_collection(std::uint64_t address);

  const OpenFile& file_;
  const Superblock& superblock_;
  /// The collection that was used last, and its objects by their index.
  std::optional<std::uint64_t> collection_;
  std::map<std::uint64_t, Extent> objects_;
};

}  // namespace sluice::detail::hdf5
