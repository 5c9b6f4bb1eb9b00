#include "formats/zip.hpp"

#include <libdeflate.h>
#include <zlib.h>

#include "base/topology.hpp"
#include "base/workers.hpp"
#include "formats/description.hpp"
#include "formats/fields.hpp"

namespace sluice::detail {
namespace {

constexpr std::size_t zip_part_bytes = 256 * kib;

struct ZipDirectory {
  std::uint64_t entries;
  Extent range;
};

ZipDirectory find_directory(const OpenFile& file) {
  constexpr std::size_t record_bytes = 22;
  constexpr std::size_t locator_bytes = 20;
  // A comment of up to 64 KiB may follow the record.
  const std::uint64_t size = std::min(file.size(), locator_bytes + record_bytes + 64 * kib);
  const std::string tail = file.read({file.size() - size, size}, "its directory");
  const std::size_t at = tail.rfind("PK\x05\x06", size - std::min(size, record_bytes));
  if (at == std::string::npos)
    fail(ErrorKind::wrong_bytes, "{} is cut off: it lacks a ZIP archive's directory", file.name());
  const auto take = [](FieldReader record, std::size_t count_bytes, std::size_t place_bytes) {
    const std::array numbers{record.number(count_bytes), record.number(place_bytes),
                             record.number(place_bytes)};
    return ZipDirectory{numbers[0], {numbers[2], numbers[1]}};
  };
  if (at < locator_bytes || tail.compare(at - locator_bytes, 4, "PK\x06\x07") != 0)
    return take(FieldReader(std::string_view(tail).substr(at + 10)), 2, 4);
  const std::string wide = file.read(
      {FieldReader(std::string_view(tail).substr(at - 12)).number(8), 56}, "its directory");
  return take(FieldReader(std::string_view(wide).substr(32)), 8, 8);
}

/// Reads the ZIP64 extra field, which holds the sizes and offset that do not fit 32 bits.
void widen(std::string_view extras, ZipMember& member) {
  for (FieldReader all(extras); !all.is_empty();) {
    const bool is_zip64 = all.number(2) == 1;
    FieldReader one(all.take(all.number(2)));
    for (std::uint64_t* number : {&member.size, &member.stored.size, &member.stored.offset}) {
      if (is_zip64 && *number == 0xffffffff) *number = one.number(8);
    }
  }
}

/// Advances the member's offset from its local header to its data, and checks the header against
/// the directory.
void find_bytes(const OpenFile& file, ZipMember& member) {
  constexpr std::size_t header_bytes = 30;
  constexpr std::uint64_t highest_ratio = 1032;
  const std::string header =
      file.read({member.stored.offset, header_bytes + member.name.size()}, in_quotes(member.name));
  FieldReader lengths(std::string_view(header).substr(header_bytes - 4));
  const std::uint64_t name_bytes = lengths.number(2);
  member.stored.offset += header_bytes + name_bytes + lengths.number(2);
  file.require_inside(member.stored, in_quotes(member.name));
  const bool has_possible_size = member.is_deflated
                                     ? member.size / highest_ratio <= member.stored.size
                                     : member.size == member.stored.size;
  if (!header.starts_with("PK\x03\x04") || !header.ends_with(member.name) ||
      name_bytes != member.name.size() || !has_possible_size)
    file.fail_damaged("its member {} does not fit its directory", in_quotes(member.name));
}

void require_crc(const OpenFile& file, const ZipMember& member, std::uint64_t found) {
  if (found != member.crc)
    file.fail_damaged("its member {} does not match its CRC-32", in_quotes(member.name));
}

}  // namespace

std::vector<ZipMember> list_zip(const OpenFile& file) {
  const auto [entries, range] = find_directory(file);
  require_at_most("the size of a ZIP archive's directory", range.size, max_header_bytes);
  const std::string directory = file.read(range, "its directory");
  std::vector<ZipMember> members;
  for (FieldReader fields(directory); !fields.is_empty();) {
    if (!fields.take(8).starts_with("PK\x01\x02")) file.fail_damaged("its directory is not intact");
    ZipMember& member = members.emplace_back();
    const bool is_encrypted = (fields.number(2) & 1) != 0;
    const std::uint64_t method = fields.number(2);
    fields.take(4);
    member.crc = static_cast<std::uint32_t>(fields.number(4));
    member.stored.size = fields.number(4);
    member.size = fields.number(4);
    const std::array lengths{fields.number(2), fields.number(2), fields.number(2)};
    fields.take(8);
    member.stored.offset = fields.number(4);
    member.name = fields.take(lengths[0]);
    widen(fields.take(lengths[1]), member);
    fields.take(lengths[2]);
    member.is_deflated = method == Z_DEFLATED;
    if (is_encrypted)
      member.why_unreadable = "is encrypted";
    else if (method != 0 && !member.is_deflated)
      member.why_unreadable =
          fmt::format("is compressed by ZIP's method {}, and not by deflate", method);
    else
      find_bytes(file, member);
  }
  if (members.size() != entries) file.fail_damaged("its directory is not intact");
  return members;
}

ZipReader::ZipReader(const OpenFile& file, const ZipMember& member) : file_(file), member_(member) {
  if (!member.is_deflated) return;
  stream_ = std::make_unique<z_stream>();
  if (inflateInit2(stream_.get(), -MAX_WBITS) != Z_OK) throw std::bad_alloc();
}

ZipReader::~ZipReader() {
  if (stream_) inflateEnd(stream_.get());
}

void ZipReader::inflate_into(std::byte* bytes, std::size_t size) {
  stream_->next_out = reinterpret_cast<Bytef*>(bytes);
  stream_->avail_out = static_cast<uInt>(size);
  while (stream_->avail_out > 0) {
    if (stream_->avail_in == 0) {
      // The first part is small, since often only the header is wanted.
      const std::size_t part = std::min(unread_.size, input_.empty() ? kib : zip_part_bytes);
      input_ = file_.read_values({unread_.offset, part}, "a member");
      unread_ = unread_.after(part);
      stream_->next_in = reinterpret_cast<Bytef*>(input_.data());
      stream_->avail_in = static_cast<uInt>(part);
    }
    const int result = inflate(stream_.get(), Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) throw std::bad_alloc();
    if (result != Z_OK && (result != Z_STREAM_END || stream_->avail_out > 0))
      file_.fail_damaged("its member {} does not inflate to its size", in_quotes(member_.name));
  }
}

void ZipReader::take(std::byte* bytes, std::size_t size) {
  stream_ ? inflate_into(bytes, size)
          : file_.read_values_into({member_.stored.offset + position_, size}, bytes);
  crc_ = libdeflate_crc32(crc_, bytes, size);
  position_ += size;
}

void ZipReader::skip_to(std::uint64_t position, const Progress& progress) {
  std::vector<std::byte> unwanted(std::min(zip_part_bytes, position - position_));
  while (position_ < position) {
    progress();
    take(unwanted.data(), std::min(unwanted.size(), position - position_));
  }
}

void ZipReader::read(Extent range, std::byte* bytes) {
  if (range.end() > member_.size)
    file_.fail_damaged("its member {} is cut off", in_quotes(member_.name));
  skip_to(range.offset, [] {});
  while (position_ < range.end())
    take(bytes + (position_ - range.offset), std::min(zip_part_bytes, range.end() - position_));
}

void ZipReader::finish(const Progress& progress) {
  skip_to(member_.size, progress);
  require_crc(file_, member_, crc_);
}

void verify_stored_member(const OpenFile& file, const ZipMember& member) {
  constexpr std::size_t each = mib;
  Pieces pieces(member.size, each);
  std::vector<std::uint32_t> sums(pieces.count());
  run_threads(pieces, {default_threads(any_node), any_node, member.size}, [&](unsigned) {
    std::vector<std::byte> bytes;
    while (const auto piece = pieces.claim()) {
      bytes.resize(piece->size);
      file.read_values_into({member.stored.offset + piece->offset, piece->size}, bytes.data());
      sums[piece->offset / each] = libdeflate_crc32(0, bytes.data(), bytes.size());
    }
  });
  uLong all = 0;
  for (std::size_t number = 0; number < sums.size(); ++number) {
    all = crc32_combine(all, sums[number],
                        static_cast<z_off_t>(std::min(each, member.size - number * each)));
  }
  require_crc(file, member, all);
}

}  // namespace sluice::detail
