#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/open_file.hpp"

// The few structures of the HDF5 file format that Sluice parses itself. The global heap, which
// holds texts and the mappings of virtual datasets, has no checksum, and libhdf5 hangs or crashes
// if the heap is damaged. Nothing here calls libhdf5.
namespace sluice::detail::hdf5 {

/// Bob Jenkins's lookup3, the checksum of HDF5's metadata.
[[nodiscard]] std::uint32_t lookup3(std::string_view bytes);

[[nodiscard]] bool ends_with_its_checksum(std::string_view bytes);

/// How a file encodes addresses and lengths. The defaults are those of a file that Sluice writes.
struct Addressing {
  /// The file offset of the superblock. All addresses are relative to it.
  std::uint64_t base = 0;
  std::size_t address_bytes = 8;
  std::size_t length_bytes = 8;
};

/// The leading fields of a superblock.
struct Superblock : Addressing {
  /// Throws unless the file has HDF5's signature.
  explicit Superblock(const OpenFile& file);

  /// The end of the HDF5 data, and the root group's address. Set only for an intact superblock of
  /// version 3, which Sluice writes.
  std::optional<std::uint64_t> end;
  std::optional<std::uint64_t> root;
  /// libhdf5 sets this flag in a version 3 superblock while it has the file open for writing.
  bool is_marked_open = false;
};

/// Throws unless an object's header is intact. libhdf5 1.10 detects such damage too, but then leaks
/// memory. For a virtual dataset, returns the heap ID of the mappings.
std::string check_header(const OpenFile& file, const Superblock& superblock, std::uint64_t address);

class GlobalHeap {
 public:
  GlobalHeap(const OpenFile& file, const Superblock& superblock)
      : file_(file), superblock_(superblock) {}

  /// The size of the heap reference to a variable-length text in an attribute.
  [[nodiscard]] std::size_t reference_bytes() const { return 8 + superblock_.address_bytes; }
  /// The text that a heap reference points to.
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
