// A seal consists of a magic number, the count of metadata ranges, those ranges, and a checksum of
// both the metadata and the preceding fields.

#include "formats/hdf5/seal.hpp"

#include "formats/fields.hpp"

namespace sluice::detail::hdf5 {
namespace {

constexpr std::string_view seal_magic = "SLUICE\x01\n";
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

std::uint64_t word_at(std::string_view bytes, std::size_t offset) {
  return FieldReader(bytes.substr(offset)).number(word_bytes);
}

std::uint64_t chained(std::string_view bytes, std::uint64_t earlier) {
  return checksum(bytes.data(), bytes.size(), earlier);
}

}  // namespace

void seal(FileFrame& frame) {
  std::string sealing(seal_magic);
  append_number(sealing, frame.metadata.size());
  std::uint64_t sum = 0;
  for (const auto& [offset, bytes] : frame.metadata) {
    append_number(sealing, offset);
    append_number(sealing, bytes.size());
    sum = chained(bytes, sum);
  }
  append_number(sealing, chained(sealing, sum));
  frame.size += (frame.metadata[frame.size] = sealing).size();
}

Trailer check_trailer(const OpenFile& file, const Superblock& superblock) {
  const std::optional<std::uint64_t> end = superblock.end;
  if (!file.options().check || superblock.base != 0 || !end || *end >= file.size())
    return Trailer::nothing;
  const Extent behind{*end, file.size() - *end};
  if (!seal_magic.starts_with(file.read({*end, std::min(behind.size, word_bytes)}, "its seal")))
    return Trailer::other_bytes;
  const std::uint64_t count = word_at(file.read({*end + word_bytes, word_bytes}, "its seal"), 0);
  const std::string sealing =
      file.read({*end, (3 + 2 * std::min(count, behind.size)) * word_bytes}, "its seal");
  const std::size_t last = sealing.size() - word_bytes;
  std::uint64_t sum = 0;
  std::uint64_t covered = 0;
  for (std::size_t at = 2 * word_bytes; at < last; at += 2 * word_bytes) {
    const Extent range{word_at(sealing, at), word_at(sealing, at + word_bytes)};
    if (range.offset < covered || range.offset > *end || range.size > *end - range.offset) break;
    sum = chained(file.read(range, "its metadata"), sum);
    covered = range.end();
  }
  if (chained(std::string_view(sealing).substr(0, last), sum) != word_at(sealing, last))
    file.fail_damaged("its metadata does not match its checksum");
  return Trailer::seal;
}

}  // namespace sluice::detail::hdf5
