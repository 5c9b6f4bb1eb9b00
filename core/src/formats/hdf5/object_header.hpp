#pragma once

#include <set>
#include <vector>

#include "formats/fields.hpp"
#include "formats/hdf5/raw_metadata.hpp"

namespace sluice::detail::hdf5 {

/// Reads all chunks of an HDF5 object header. Only version 2 headers have checksums. `File` is an
/// `OpenFile`, or has the same interface for reading.
template <class File>
class ObjectHeader {
 public:
  ObjectHeader(const File& file, const Addressing& superblock, std::uint64_t address)
      : file_(file), superblock_(superblock), address_(address) {
    constexpr std::size_t longest_prefix = 34;
    const std::uint64_t offset = superblock.base + address;
    const Extent messages = take_prefix(read_within(file, {offset, longest_prefix}));
    read_chunk({offset, messages.end() + checksum_bytes_}, messages.offset);
    // A continuation chunk begins with a signature, which has the same length as its checksum.
    while (!continuations_.empty()) {
      const Extent next = continuations_.back();
      continuations_.pop_back();
      read_chunk(next, checksum_bytes_);
    }
  }

  /// The layout message, which says where a dataset's values are. Empty if the object is not a
  /// dataset.
  std::string layout;
  /// The file offset of the layout message, and the header chunk that contains it.
  std::uint64_t layout_offset = 0;
  Extent layout_chunk;

 private:
  void require(bool holds) const {
    if (!holds) file_.fail_damaged("the header at the address {} is not intact", address_);
  }

  /// Parses the header's prefix, and returns the range of the messages within the first chunk.
  Extent take_prefix(std::string_view bytes) {
    constexpr unsigned has_order = 0x04;
    constexpr unsigned has_limits = 0x10;
    constexpr unsigned has_times = 0x20;
    FieldReader fields(bytes);
    if (!bytes.starts_with("OHDR")) {
      require(fields.take(8).starts_with('\1'));
      return {16, fields.number(4)};
    }
    fields.take(5);
    const std::uint64_t flags = fields.number(1);
    const std::size_t optional =
        ((flags & has_times) != 0 ? 16 : 0) + ((flags & has_limits) != 0 ? 4 : 0);
    const std::size_t size_bytes = std::size_t{1} << (flags & 3);
    fields.take(optional);
    const std::uint64_t size = fields.number(size_bytes);
    require(size <= file_.size());
    checksum_bytes_ = 4;
    type_bytes_ = 1;
    bytes_behind_size_ = (flags & has_order) != 0 ? 3 : 1;
    return {6 + optional + size_bytes, size};
  }

  void read_chunk(Extent range, std::size_t prefix_bytes) {
    constexpr std::uint64_t layout_type = 0x08;
    constexpr std::uint64_t continuation_type = 0x10;
    // Reject a cycle of continuation chunks, which would never end.
    require(range.size >= prefix_bytes + checksum_bytes_ && starts_.insert(range.offset).second);
    const std::string chunk = file_.read(range, "an object's header");
    require((bytes_read_ += range.size) <= file_.size() &&
            (checksum_bytes_ == 0 || ends_with_its_checksum(chunk)));
    FieldReader all(
        std::string_view(chunk).substr(prefix_bytes, range.size - prefix_bytes - checksum_bytes_));
    while (!all.is_empty()) {
      const std::uint64_t type = all.number(type_bytes_);
      const std::uint64_t size = all.number(2);
      all.take(bytes_behind_size_);
      const std::string_view body = all.take(size);
      // A gap that is too short for a message may end the chunk.
      if (body.empty()) continue;
      if (type == layout_type) {
        layout = body;
        layout_offset = range.offset + static_cast<std::uint64_t>(body.data() - chunk.data());
        layout_chunk = range;
      }
      if (type != continuation_type) continue;
      FieldReader place(body);
      continuations_.push_back({superblock_.base + place.number(superblock_.address_bytes),
                                place.number(superblock_.length_bytes)});
    }
  }

  const File& file_;
  const Addressing& superblock_;
  std::uint64_t address_;
  std::size_t checksum_bytes_ = 0;
  std::size_t type_bytes_ = 2;
  std::size_t bytes_behind_size_ = 4;
  std::vector<Extent> continuations_;
  std::set<std::uint64_t> starts_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace sluice::detail::hdf5
