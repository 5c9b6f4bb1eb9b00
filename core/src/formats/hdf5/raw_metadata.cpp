#include "formats/hdf5/raw_metadata.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "formats/formats.hpp"
#include "formats/hdf5/object_header.hpp"

namespace sluice::detail::hdf5 {

bool ends_with_its_checksum(std::string_view bytes) {
  const std::size_t end = bytes.size() - sizeof(std::uint32_t);
  return bytes.size() > sizeof(std::uint32_t) &&
         FieldReader(bytes.substr(end)).number(sizeof(std::uint32_t)) ==
             lookup3(bytes.substr(0, end));
}

std::uint32_t lookup3(std::string_view bytes) {
  std::array<std::uint32_t, 3> state{};
  state.fill(0xdeadbeef + static_cast<std::uint32_t>(bytes.size()));
  const auto word = [&](std::size_t turn) -> std::uint32_t& { return state.at(turn % 3); };
  for (FieldReader fields(bytes); !fields.is_empty();) {
    for (std::uint32_t& one : state) one += static_cast<std::uint32_t>(fields.number(4));
    std::size_t turn = 0;
    if (fields.is_empty()) {
      for (const int rotation : {14, 11, 25, 16, 4, 14, 24}) {
        word(turn + 2) = (word(turn + 2) ^ word(turn + 1)) - std::rotl(word(turn + 1), rotation);
        ++turn;
      }
      break;
    }
    for (const int rotation : {4, 6, 8, 16, 19, 4}) {
      word(turn) = (word(turn) - word(turn + 2)) ^ std::rotl(word(turn + 2), rotation);
      word(turn + 2) += word(turn + 1);
      ++turn;
    }
  }
  return state[2];
}

Superblock::Superblock(const OpenFile& file) {
  constexpr std::size_t longest = 48;
  constexpr unsigned write_flags = 0x05;
  const auto signature = find_hdf5_signature(file);
  if (!signature) fail(ErrorKind::wrong_bytes, "{} is not an HDF5 file", file.name());
  base = *signature;
  const std::string bytes = read_within(file, {base, longest});
  if (bytes.size() < longest) file.require_inside({base, longest}, "its superblock");
  FieldReader fields(bytes);
  fields.take(hdf5_magic.size());
  const std::uint64_t version = fields.number(1);
  if (version < 2) fields.take(4);
  address_bytes = fields.number(1);
  length_bytes = fields.number(1);
  for (const std::size_t size : {address_bytes, length_bytes}) {
    if (size < 2 || size > 16 || !std::has_single_bit(size))
      file.fail_damaged("its superblock gives addresses or lengths {} bytes", size);
  }
  if (version != 3 || !ends_with_its_checksum(bytes.substr(0, 16 + 4 * address_bytes))) return;
  is_marked_open = (fields.number(1) & write_flags) != 0;
  fields.take(2 * address_bytes);
  end = fields.number(address_bytes);
  root = fields.number(address_bytes);
}

std::string check_header(const OpenFile& file, const Superblock& superblock,
                         std::uint64_t address) {
  constexpr std::uint64_t virtual_class = 3;
  const ObjectHeader header(file, superblock, address);
  FieldReader layout(header.layout);
  if (layout.number(1) < 4 || layout.number(1) != virtual_class) return {};
  const std::string_view id = layout.take(superblock.address_bytes + 4);
  // A dataset with no mappings has the undefined address.
  const bool is_defined = id.find_first_not_of('\xff') < superblock.address_bytes;
  return std::string(is_defined ? id : "");
}

void GlobalHeap::list_collection(std::uint64_t address) {
  constexpr std::size_t alignment = 8;
  // The collection's header and each object's header have the same size.
  const std::size_t header_bytes = round_up(8 + superblock_.length_bytes, alignment);
  const auto require = [&](bool holds) {
    if (!holds) file_.fail_damaged("its heap at the address {} is not intact", address);
  };
  collection_.reset();
  objects_.clear();
  const std::uint64_t start = superblock_.base + address;
  const std::string header = read_within(file_, {start, header_bytes});
  require(header.size() == header_bytes && header.starts_with("GCOL\x01"));
  const std::uint64_t size = FieldReader(header.substr(8)).number(superblock_.length_bytes);
  require(size >= header_bytes && file_.holds({start, size}));
  for (std::uint64_t at = header_bytes; size - at >= header_bytes;) {
    const std::string entry = file_.read({start + at, header_bytes}, "its heap");
    FieldReader fields(entry);
    const std::uint64_t index = fields.number(2);
    fields.take(6);
    const std::uint64_t length = fields.number(superblock_.length_bytes);
    // Index 0 is the free space, which extends to the end and whose length includes its own header.
    if (index == 0) {
      require(length == size - at);
      break;
    }
    at += header_bytes;
    require(length <= size - at && round_up(length, alignment) <= size - at &&
            objects_.try_emplace(index, Extent{start + at, length}).second);
    at += round_up(length, alignment);
  }
  collection_ = address;
}

std::string GlobalHeap::object(std::string_view id) {
  FieldReader fields(id);
  const std::uint64_t address = fields.number(superblock_.address_bytes);
  if (collection_ != address) list_collection(address);
  const auto found = objects_.find(fields.number(4));
  if (found == objects_.end())
    file_.fail_damaged("its heap at the address {} lacks an object", address);
  return file_.read(found->second, "its heap");
}

std::string GlobalHeap::text(std::string_view reference) {
  const std::uint64_t length = FieldReader(reference).number(4);
  if (length == 0) return {};
  std::string found = object(reference.substr(4));
  if (found.size() != length)
    file_.fail_damaged("a text has {} bytes in place of {}", found.size(), length);
  return found;
}

void GlobalHeap::require_intact_mappings(std::string_view id) {
  if (!ends_with_its_checksum(object(id)))
    file_.fail_damaged("the mappings of a virtual dataset do not match their checksum");
}

}  // namespace sluice::detail::hdf5
