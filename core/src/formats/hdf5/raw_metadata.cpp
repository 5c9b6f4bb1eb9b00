#include "formats/hdf5/raw_metadata.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "formats/formats.hpp"

namespace sluice::detail::hdf5 {
namespace {

/// Takes little-endian fields off some bytes. Past their end it gives zeros.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool is_empty() const { return rest_.empty(); }
  std::string_view take(std::uint64_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint64_t number(std::size_t size) {
    std::uint64_t value = 0;
    take(size).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

/// As much of the range as the file has.
std::string read_within(const OpenFile& file, Extent range) {
  if (range.offset >= file.size()) return {};
  return file.read({range.offset, std::min(range.size, file.size() - range.offset)}, "metadata");
}

bool ends_with_its_checksum(std::string_view bytes) {
  const std::size_t end = bytes.size() - sizeof(std::uint32_t);
  return bytes.size() > sizeof(std::uint32_t) &&
         Fields(bytes.substr(end)).number(sizeof(std::uint32_t)) == lookup3(bytes.substr(0, end));
}

/// Reads all chunks of an object's header. Only version 2 has checksums.
class ObjectHeader {
 public:
  ObjectHeader(const OpenFile& file, const Superblock& superblock, std::uint64_t address)
      : file_(file), superblock_(superblock), address_(address) {
    constexpr std::size_t longest_prefix = 34;
    const std::uint64_t offset = superblock.base + address;
    const Extent messages = take_prefix(read_within(file, {offset, longest_prefix}));
    read_chunk({offset, messages.end() + checksum_bytes_}, messages.offset);
    // Each of these begins with a signature, which is as long as its checksum.
    while (!continuations_.empty()) {
      const Extent next = continuations_.back();
      continuations_.pop_back();
      read_chunk(next, checksum_bytes_);
    }
  }

  /// The message that says where a dataset's values are. Empty for another object.
  std::string layout;

 private:
  void require(bool holds) const {
    if (!holds) file_.fail_damaged("the header at the address {} is not intact", address_);
  }

  /// Returns where the messages lie in the first chunk.
  Extent take_prefix(std::string_view bytes) {
    constexpr unsigned has_order = 0x04;
    constexpr unsigned has_limits = 0x10;
    constexpr unsigned has_times = 0x20;
    Fields fields(bytes);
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
    // Chunks that lead to each other would never end.
    require(range.size >= prefix_bytes + checksum_bytes_ && starts_.insert(range.offset).second);
    const std::string chunk = file_.read(range, "an object's header");
    require((bytes_read_ += range.size) <= file_.size() &&
            (checksum_bytes_ == 0 || ends_with_its_checksum(chunk)));
    Fields all(
        std::string_view(chunk).substr(prefix_bytes, range.size - prefix_bytes - checksum_bytes_));
    while (!all.is_empty()) {
      const std::uint64_t type = all.number(type_bytes_);
      const std::uint64_t size = all.number(2);
      all.take(bytes_behind_size_);
      const std::string_view body = all.take(size);
      // A gap that is too short for a message may end the chunk.
      if (body.empty()) continue;
      if (type == layout_type) layout = body;
      if (type != continuation_type) continue;
      Fields place(body);
      continuations_.push_back({superblock_.base + place.number(superblock_.address_bytes),
                                place.number(superblock_.length_bytes)});
    }
  }

  const OpenFile& file_;
  const Superblock& superblock_;
  std::uint64_t address_;
  std::size_t checksum_bytes_ = 0;
  std::size_t type_bytes_ = 2;
  std::size_t bytes_behind_size_ = 4;
  std::vector<Extent> continuations_;
  std::set<std::uint64_t> starts_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace

std::uint32_t lookup3(std::string_view bytes) {
  std::array<std::uint32_t, 3> state{};
  state.fill(0xdeadbeef + static_cast<std::uint32_t>(bytes.size()));
  const auto word = [&](std::size_t turn) -> std::uint32_t& { return state.at(turn % 3); };
  for (Fields fields(bytes); !fields.is_empty();) {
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
  Fields fields(bytes);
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
  Fields layout(header.layout);
  if (layout.number(1) < 4 || layout.number(1) != virtual_class) return {};
  const std::string_view id = layout.take(superblock.address_bytes + 4);
  // A dataset with no mappings has the undefined address.
  const bool is_defined = id.find_first_not_of('\xff') < superblock.address_bytes;
  return std::string(is_defined ? id : "");
}

void GlobalHeap::list_collection(std::uint64_t address) {
  constexpr std::size_t alignment = 8;
  // That of the collection, and that of each object.
  const std::size_t header_bytes = round_up(8 + superblock_.length_bytes, alignment);
  const auto require = [&](bool holds) {
    if (!holds) file_.fail_damaged("its heap at the address {} is not intact", address);
  };
  collection_.reset();
  objects_.clear();
  const std::uint64_t start = superblock_.base + address;
  const std::string header = read_within(file_, {start, header_bytes});
  require(header.size() == header_bytes && header.starts_with("GCOL\x01"));
  const std::uint64_t size = Fields(header.substr(8)).number(superblock_.length_bytes);
  require(size >= header_bytes && file_.holds({start, size}));
  for (std::uint64_t at = header_bytes; size - at >= header_bytes;) {
    const std::string entry = file_.read({start + at, header_bytes}, "its heap");
    Fields fields(entry);
    const std::uint64_t index = fields.number(2);
    fields.take(6);
    const std::uint64_t length = fields.number(superblock_.length_bytes);
    // Index 0 is the free space, which reaches to the end and counts its own header.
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
  Fields fields(id);
  const std::uint64_t address = fields.number(superblock_.address_bytes);
  if (collection_ != address) list_collection(address);
  const auto found = objects_.find(fields.number(4));
  if (found == objects_.end())
    file_.fail_damaged("its heap at the address {} lacks an object", address);
  return file_.read(found->second, "its heap");
}

std::string GlobalHeap::text(std::string_view reference) {
  const std::uint64_t length = Fields(reference).number(4);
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
